//go:build faults

package processes

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/client"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/test/faults/internal/lab"
)

// treeScript is a worker whose first attempt has descendants that are hard to end. Each is an orphan, in a session
// of its own and with an empty environment, and ignores SIGTERM. One is idle, one has stopped, one has a
// growing number of children, and one forks and exits for as long as it can, up to a limit.
const treeScript = `
case $1 in
"")
	[ $MUSTER_GENERATION = 1 ] || exec sleep 600
	for part in idle stopped breed hop; do (setsid env -i PATH="$PATH" sh $0 $part &); done
	echo $$ >$0.worker
	exec sleep 600;;
*) trap "" TERM HUP; echo $1 >>$0.parts;;
esac
case $1 in
stopped) kill -s STOP $$;;
breed) for i in $(seq 200); do (sleep 600; :) & sleep 0.05; done;;
hop) exec perl -MPOSIX -e 'for (1..200000) { fork and POSIX::_exit(0); setsid; syswrite STDOUT, "." }' $0 >$0.hops;;
esac
sleep 600; :
`

// A tree is a run of treeScript.
type tree struct {
	cluster
	path           string
	worker, reaper int
}

func (c cluster) plant() *tree { return &tree{cluster: c, path: c.script("tree", treeScript)} }

func (t *tree) read(suffix string) string {
	text, _ := os.ReadFile(t.path + suffix)
	return string(text)
}

func (t *tree) submit() *client.Job {
	j := t.cluster.submit(job.Role{Command: []string{"sh", t.path}, Resources: placement.Resources{"GPU": 8}})
	t.awaitGrown()
	return j
}

func (t *tree) awaitGrown() {
	t.Eventually("the tree to grow", func() bool {
		return len(strings.Fields(t.read(".parts"))) == 4 && t.read(".worker") != "" && len(t.read(".hops")) > 10 &&
			slices.ContainsFunc(running(t.path), func(pid int) bool { return statusOf(pid, "State") == "T" })
	})
	t.worker = t.number(t.read(".worker"))
	t.reaper = t.number(statusOf(t.worker, "PPid"))
}

// wantGone does not wait for the tree to go.
func (t *tree) wantGone() {
	t.Helper()
	if left := running(t.path); len(left) > 0 || !slices.Contains([]string{"", "Z"}, statusOf(t.worker, "State")) {
		t.Errorf("processes %v are left, or the worker", left)
	}
	hops := t.read(".hops")
	if time.Sleep(200 * time.Millisecond); t.read(".hops") != hops { // No list shows that one for sure.
		t.Error("the process that forks and exits is left")
	}
}

func TestKilledWorkerLeavesNothingAndItsSignalIsNamed(t *testing.T) {
	c := startCluster(lab.New(t), "default")
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSEGV, syscall.SIGTERM} {
		c.Dir = t.TempDir()
		tree := c.plant()
		j := tree.submit()
		c.Check(syscall.Kill(tree.worker, signal))
		err := j.Wait(c.Ctx)
		tree.wantGone()
		c.says("the job's end", err, "main rank 0 on node a: killed by "+unix.SignalName(signal)+"$")
	}
}

func TestKilledReaperLeavesNothing(t *testing.T) {
	tree := startCluster(lab.New(t), "default").plant()
	// On a busy machine, a list of processes is out of date before it has been read.
	const crowd, bystander = 500, "sleep\x00599"
	tree.cluster.submit(job.Role{Command: []string{"sh", "-c", fmt.Sprintf("for i in $(seq %d); do sleep 599 & done; wait", crowd)}})
	tree.Eventually("another job's processes", func() bool { return len(running(bystander)) == crowd })
	j := tree.submit()
	tree.Check(syscall.Kill(tree.reaper, syscall.SIGKILL))
	err := j.Wait(tree.Ctx)
	tree.wantGone()
	tree.says("the job's end", err, "its reaper died: killed by SIGKILL")
	if left := len(running(bystander)); left != crowd {
		t.Errorf("%d of the other job's %d processes are left", left, crowd)
	}
}

func TestKilledNodeLeavesNothing(t *testing.T) {
	c := startCluster(lab.New(t), "default", "perl", "-e", `$SIG{HUP} = "DEFAULT"; exec @ARGV`) // The suite may run under nohup.
	for signal, cause := range map[syscall.Signal]string{syscall.SIGKILL: "port refuses", syscall.SIGHUP: "port refuses", syscall.SIGTERM: "left the cluster"} {
		c.Dir = t.TempDir()
		tree := c.plant()
		j := tree.submit()
		c.Check(c.node.Cmd.Process.Signal(signal))
		c.Eventually("the node and the reaper to end", func() bool { return c.node.HasEnded() && statusOf(tree.reaper, "State") == "" })
		tree.wantGone()
		c.says("the node's cause of death", c.causeOfDeath(), cause)
		c.Check(j.Stop(c.Ctx))
		c.node = c.node.Again().Prints("joined the cluster")
	}
}

func (c cluster) causeOfDeath() (cause string) {
	c.Eventually("the node's death", func() bool {
		nodes, err := c.Nodes(c.Ctx)
		c.Check(err)
		cause = nodes[0].Cause
		return nodes[0].State == client.NodeDead
	})
	return cause
}

func TestNodeThatWasKilledWithItsReaperOffersNoGPUThatIsInUse(t *testing.T) {
	tree := startCluster(lab.New(t), "default").plant()
	j := tree.submit()
	node := tree.node.Cmd.Process.Pid
	tree.Check(blow{node, syscall.SIGSTOP}.strike(), blow{tree.reaper, syscall.SIGKILL}.strike()) // So that neither sees the other go.
	tree.node.Kill()
	if tree.causeOfDeath(); len(running(tree.path)) < 3 {
		t.Fatal("the tree has ended by itself, so this proves nothing")
	}
	tree.Check(j.Stop(tree.Ctx))
	successor := tree.node.Again().Prints("joined the cluster")
	tree.wantGone()
	tree.says("the log", successor.Output(), "(?s)killed a process that the earlier node's workers left.*joined the cluster")
}

func TestKilledMusterRunLeavesNothing(t *testing.T) {
	tree := startCluster(lab.New(t), "default").plant()
	run := tree.Start("muster run --address %s --name attached --gpus 8 -- sh %s", tree.address, tree.path)
	tree.awaitGrown()
	run.Kill()
	j, err := tree.Job(tree.Ctx, "attached")
	tree.Check(err)
	tree.says("the job's end", j.Wait(tree.Ctx), "client that created it is gone")
	tree.wantGone()
}

// driverVariable makes the test program a driver. It holds a name for what that creates.
const driverVariable = "TEST_DRIVER"

// drive reserves a group that is its own and one that is detached, spawns an actor into each, and waits.
func drive(name string) {
	ctx := context.Background()
	c, err := client.Dial(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for name, opts := range map[string][]client.GroupOption{name + "-own": nil, name + "-detached": {client.Detached()}} {
		group, err := c.Reserve(ctx, placement.Request{Name: name, Bundles: []placement.Resources{{"GPU": 1}}}, opts...)
		if err == nil {
			_, err = group.Spawn(ctx, "talker", client.WithName(name))
		}
		if err != nil {
			log.Fatal(err)
		}
	}
	time.Sleep(time.Hour)
}

func TestDeadDriversGroupsAreReleasedUnlessDetached(t *testing.T) {
	c := startCluster(lab.New(t), "link=4s,lease=4s")
	self, err := os.Executable()
	c.Check(err)
	sideBySide(t, c, []string{"outside-killed", "outside-stopped", "submitted-killed"}, func(c cluster, name string) {
		var submitted *client.Job
		if strings.HasPrefix(name, "submitted") {
			submitted = c.submit(job.Role{Command: []string{self, name}, Env: map[string]string{driverVariable: name}})
		} else {
			driver := exec.CommandContext(c.Ctx, self, name)
			driver.Env = []string{driverVariable + "=" + name, "MUSTER_ADDRESS=" + c.address, "MUSTER_TOKEN=" + lab.Token}
			c.Check(driver.Start())
			defer func() { _, _ = driver.Process.Kill(), driver.Wait() }()
		}
		own, detached := c.named(name+"-own"), c.named(name+"-detached")
		ownPID, detachedPID := call[int](c, own, pid{}), call[int](c, detached, pid{})

		signal := syscall.SIGKILL
		if strings.HasSuffix(name, "stopped") {
			signal = syscall.SIGSTOP
		}
		c.Check(syscall.Kill(running(fmt.Sprint(self, "\x00", name))[0], signal))
		c.Eventually("its own actor to end", func() bool { return statusOf(ownPID, "State") == "" })
		_, err := client.Call[int](c.Ctx, own, pid{})
		c.says("the end of its own group", err, "client that created it is gone|worker that created it ended")
		if submitted != nil {
			c.says("the job's end", submitted.Wait(c.Ctx), "killed by SIGKILL")
		}
		if call[int](c, detached, pid{}) != detachedPID {
			c.Error("the detached group's actor was replaced")
		}
	})
	if nodes, err := c.Nodes(c.Ctx); err != nil || nodes[0].Available["GPU"] != 8-3 {
		t.Errorf("the nodes are %v (%v), want only the 3 detached GPUs taken", nodes, err)
	}
}

// named waits for a spawn of one actor.
func (c cluster) named(name string) *client.Actor {
	var actors client.Actors
	c.Eventually("the actor "+name, func() bool {
		var err error
		if actors, err = c.Actors(c.Ctx, name); !errors.Is(err, client.ErrNotFound) {
			c.Check(err)
		}
		return err == nil
	})
	return actors[0]
}
