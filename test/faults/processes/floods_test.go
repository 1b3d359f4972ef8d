//go:build faults

package processes

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/backup"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/test/faults/internal/lab"
)

func TestFloodedLogAndAReaderThatHasStopped(t *testing.T) {
	c := startCluster(lab.New(t), "default")
	// Nobody reads the pipe that is the command's standard output.
	c.Check(syscall.Mkfifo(c.Path("pipe"), 0o600))
	pipe, err := os.OpenFile(c.Path("pipe"), os.O_RDWR, 0)
	c.Check(err)
	defer pipe.Close()
	flood := c.script("flood", `yes | head -n 3000000; head -c 1G /dev/zero; head -c 64M /dev/zero >&2; echo; echo end; exit 3`)
	run := c.Under("sh", "-c", `exec "$@" >pipe`, "sh").Start("muster run --address %s --name flood -- sh %s", c.address, flood)

	var j *client.Job
	c.Eventually("the job", func() bool { j, err = c.Job(c.Ctx, "flood"); return err == nil })
	failure, _ := errors.AsType[*client.Failure](j.Wait(c.Ctx))
	if failure == nil || failure.ExitCode != 3 {
		t.Fatalf("the job ended with %v", failure)
	}
	c.atMost("the bytes of the last lines", len(failure.Tail), 5200)
	c.atMost("the node's MiB on disk", c.bytesIn("a")/mib, 256)
	c.atMost("the node's MiB of memory", c.peak(c.node.Cmd.Process.Pid), 80)
	c.atMost("the reader's MiB of memory", c.peak(run.Cmd.Process.Pid), 80)

	buffer := make([]byte, mib)
	for seen := ""; !strings.HasSuffix(seen, "[0] end\n"); {
		n, err := pipe.Read(buffer)
		c.Check(err)
		seen = seen[max(0, len(seen)-8):] + string(buffer[max(0, n-8):n])
	}
	run.Exits(3, "node a has dropped [0-9]+ bytes of this log")
}

func TestCrashLoopsBackOffAndLeaveNoPile(t *testing.T) {
	c := startCluster(lab.New(t), "default")
	crash := c.script("crash", `date +%s%3N >>$0.$MUSTER_INSTANCE; echo failed >$TORCHELASTIC_ERROR_FILE; echo failed >&2; exit 1`)
	j := c.submit(job.Role{Command: []string{"sh", crash}, Workers: 16, InstanceSize: 1, MaxRestarts: 1 << 30})
	// It watches the job and follows its log, and holds up neither while it is stopped.
	follower := c.Start("muster job logs --address %s --follow %s", c.address, j.ID()).Prints("failed")
	c.Check(follower.Cmd.Process.Signal(syscall.SIGSTOP))
	ledgerAfter := func(restarts int) int {
		c.Eventually(fmt.Sprint(restarts, " restarts"), func() bool {
			return !slices.ContainsFunc(c.info(j).Workers, func(w client.WorkerInfo) bool { return w.Restarts < restarts })
		})
		name := fmt.Sprint("snapshot", restarts)
		_, err := c.SaveSnapshot(c.Ctx, c.Path(name))
		c.Check(err)
		file, err := os.ReadFile(c.Path(name))
		c.Check(err)
		_, encoded, err := backup.Read(bytes.NewReader(file), nil)
		var snapshot pb.Snapshot
		c.Check(err, proto.Unmarshal(encoded, &snapshot))
		snapshot.History = nil // Events grow up to a bound of their own, which the ledger's tests hold.
		return proto.Size(&snapshot)
	}
	early := ledgerAfter(1)
	c.atMost("the ledger's bytes", ledgerAfter(7), 2*early)
	c.Check(j.Stop(c.Ctx), follower.Cmd.Process.Signal(syscall.SIGCONT))
	follower.Exits(0, `(?s)(\[main/0 0\] failed.*){7}`)
	text, err := os.ReadFile(crash + ".0")
	c.Check(err)
	for i, starts := 1, strings.Fields(string(text)); i < 7; i++ {
		if pause, least := c.number(starts[i])-c.number(starts[i-1]), 100<<(i-1); pause < least {
			t.Errorf("restart %d came after %d ms, want at least %d", i, pause, least)
		}
	}
	files, err := os.ReadDir(c.Path("a/jobs", j.ID()))
	c.Check(err)
	c.atMost("the job's files", len(files), 16+2)

	// A script that submits a job again whenever it fails.
	for range 150 {
		c.says("the job's end", c.submit(job.Role{Command: []string{"sh", "-c", "echo failed; exit 1"}}).Wait(c.Ctx), "exit code 1")
	}
	folders, err := os.ReadDir(c.Path("a/jobs"))
	c.Check(err)
	c.atMost("the jobs' folders", len(folders), 120)
	c.atMost("the node's descriptors", c.descriptors(c.node), 45)
	c.atMost("the node's goroutines", c.goroutines(c.node), 60)
	c.atMost("the head's goroutines", c.goroutines(c.head), 80)
}

func TestFloodedActorHoldsBackOrRefuses(t *testing.T) {
	c := startCluster(lab.New(t), "default")
	actor := c.spawn("talker", 1, client.WithName("flooded"))[0]
	process := call[int](c, actor, pid{})
	busy, free := context.WithCancel(c.Ctx)
	defer free()
	client.Start[struct{}](busy, actor, hold{})

	// Four clients offer 1 GiB to an actor that takes nothing until 512 MiB have been refused.
	var callers errgroup.Group
	var refused, served atomic.Int32
	request := cargo{make([]byte, 4*mib)}
	for range 4 {
		own := c
		own.Client = c.Dial(c.address)
		flooded := own.named("flooded")
		callers.Go(func() error {
			var waits errgroup.Group
			for range 64 {
				pending := client.Start[int](c.Ctx, flooded, request)
				waits.Go(func() error {
					_, err := pending.Wait(c.Ctx)
					if !errors.Is(err, client.ErrMailboxFull) {
						served.Add(1)
						return err
					} else if refused.Add(1) == 128 {
						free()
					}
					return nil
				})
			}
			return waits.Wait()
		})
	}
	c.Check(callers.Wait())
	if served.Load() == 0 {
		t.Error("no call was served")
	}
	c.atMost("the actor's MiB of memory", c.peak(process), 700) // The mailbox's 256, and as much garbage.
}

func TestBurstOfRequestsAtAHead(t *testing.T) {
	c := startCluster(lab.New(t), "default")
	var clients []*client.Client
	for range 100 {
		clients = append(clients, c.Dial(c.address))
	}
	burst := func(requests, callers int, request func(*client.Client) error) {
		var all errgroup.Group
		for i := range requests {
			all.Go(func() error { return request(clients[i%callers]) })
		}
		c.Check(all.Wait())
		c.atMost("the head's MiB of memory", c.peak(c.head.Cmd.Process.Pid), 200)
	}
	const groups = 2000
	made := make(chan *client.Group, groups)
	burst(groups, 4, func(through *client.Client) error {
		group, err := through.Reserve(c.Ctx, placement.Request{Bundles: []placement.Resources{{"GPU": 0.001}}})
		made <- group
		return err
	})
	burst(200, 100, func(through *client.Client) error {
		list, err := through.Groups(c.Ctx, client.GroupFilter{})
		if err == nil && len(list) != groups {
			err = fmt.Errorf("%d groups are listed, want %d", len(list), groups)
		}
		return err
	})
	burst(groups, 4, func(*client.Client) error { return (<-made).Release(c.Ctx) })

	for _, one := range clients {
		c.Check(one.Close())
	}
	c.Eventually("the head to close their connections", func() bool { return c.descriptors(c.head) < 30 })
	if nodes, err := c.Nodes(c.Ctx); err != nil || nodes[0].State != client.NodeAlive || nodes[0].Available["GPU"] != 8 {
		t.Errorf("the nodes are %v (%v), want one that is alive and idle", nodes, err)
	}
	c.atMost("the head's goroutines", c.goroutines(c.head), 100)
}
