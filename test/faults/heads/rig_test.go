//go:build faults

// Package heads tests the real binaries through faults of heads and of their disks. Run it by `make test-faults`.
package heads

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
)

const token = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

var bin string

func TestMain(m *testing.M) {
	if os.Getenv("FAULTS_ISOLATED") == "" {
		panic("these tests mount file systems and take fixed ports: run them by `make test-faults`")
	}
	var err error
	if bin, err = os.MkdirTemp("", "muster-bin"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(bin)
	build := exec.Command("go", "build", "-tags=grpcnotrace", "-ldflags=-s -w", "-o", bin, "./cmd/head", "./cmd/node", "./cmd/muster")
	build.Dir = "../../.."
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, out))
	}
	m.Run()
}

// A rig is a folder, and the processes that a test runs in it.
type rig struct {
	*testing.T
	ctx context.Context
	dir string
}

func newRig(t *testing.T) rig {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	t.Cleanup(cancel)
	return rig{t, ctx, t.TempDir()}
}

var lastPort atomic.Int32

// address returns one that is free, since the network is the suite's own.
func address() string { return fmt.Sprint("127.0.0.1:", 7400+lastPort.Add(1)) }

func (r rig) path(parts ...string) string { return filepath.Join(r.dir, filepath.Join(parts...)) }

func (r rig) check(errs ...error) {
	r.Helper()
	if err := errors.Join(errs...); err != nil {
		r.Fatal(err)
	}
}

func (r rig) eventually(what string, holds func() bool) {
	r.Helper()
	for ; !holds(); time.Sleep(10 * time.Millisecond) {
		if r.ctx.Err() != nil {
			r.Fatalf("waited in vain for %s", what)
		}
	}
}

type process struct {
	rig
	line, log string
	cmd       *exec.Cmd
	ended     chan struct{}
}

// start runs one of the binaries.
func (r rig) start(format string, args ...any) *process {
	r.Helper()
	log, err := os.CreateTemp(r.dir, "log")
	r.check(err)
	defer log.Close()
	p := &process{rig: r, line: fmt.Sprintf(format, args...), log: log.Name(), ended: make(chan struct{})}
	words := strings.Fields(p.line)
	p.cmd = exec.Command(filepath.Join(bin, words[0]), words[1:]...)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = r.dir, log, log
	p.cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.dir, "MUSTER_TOKEN=" + token}
	r.check(p.cmd.Start())
	go func() {
		defer close(p.ended)
		_ = p.cmd.Wait()
	}()
	r.Cleanup(func() {
		p.kill()
		if out := p.output(); strings.Contains(out, "goroutine ") {
			r.Errorf("%s gave a stack trace:\n%s", p.line, out)
		} else if r.Failed() {
			r.Logf("%s:\n%s", p.line, out[max(0, len(out)-2500):])
		}
	})
	return p
}

func (p *process) kill() *process {
	_ = p.cmd.Process.Kill() // It may have ended.
	<-p.ended
	return p
}

// again starts the same command.
func (p *process) again() *process { return p.start("%s", p.line) }

func (p *process) output() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (p *process) prints(pattern string) *process {
	p.Helper()
	p.eventually(p.line+" to print "+pattern, func() bool {
		ended := p.hasEnded()
		found := regexp.MustCompile(pattern).MatchString(p.output())
		if ended && !found {
			p.Fatalf("%s ended, and never printed %s", p.line, pattern)
		}
		return found
	})
	return p
}

func (p *process) exits(code int, pattern string) {
	p.Helper()
	p.eventually("the end of "+p.line, p.hasEnded)
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.Fatalf("%s exited with %d, want %d", p.line, got, code)
	}
	p.prints(pattern)
}

// trio is three heads that have founded a cluster.
type trio struct {
	addresses []string
	heads     []*process
	list      string
}

func (r rig) startTrio() trio {
	t := trio{addresses: []string{address(), address(), address()}}
	t.list = strings.Join(t.addresses, ",")
	for i, at := range t.addresses {
		t.heads = append(t.heads, r.start("head --data-dir head%d --listen %s --peers %s", i, at, t.list))
	}
	return t
}

// leader waits until all of a trio's heads vote and answer, and returns the number of the one that leads.
func (r rig) leader(c *client.Client, t trio) (leader int) {
	r.Helper()
	r.eventually("three heads", func() bool {
		heads, err := c.Heads(r.ctx)
		r.check(err)
		for _, head := range heads {
			if head.State == client.HeadLeader {
				leader = slices.Index(t.addresses, head.Address)
			} else if head.State != client.HeadFollower {
				return false
			}
		}
		return len(heads) == 3
	})
	return leader
}

func (r rig) startNode(name, join string) *process {
	return r.start("node --name %s --data-dir %[1]s --simulate-gpus 8 --cpus 1000 --join %s", name, join).prints("joined the cluster")
}

func (r rig) dial(heads string, opts ...client.Option) (c *client.Client) {
	r.Helper()
	r.eventually("a leader", func() bool {
		c, _ = client.Dial(r.ctx, append([]client.Option{client.WithAddress(heads), client.WithToken(token), client.WithNotices(nil)}, opts...)...)
		return c != nil
	})
	r.Cleanup(func() { _ = c.Close() }) // The test may have left no head to tell.
	return c
}

func sliver(name string) placement.Request {
	return placement.Request{Name: name, Bundles: []placement.Resources{{"GPU": 0.001}}}
}

func (r rig) create(c *client.Client, name string) {
	r.Helper()
	_, err := c.Create(r.ctx, sliver(name), client.Detached())
	r.check(err)
}

// hasGroups checks the names of the live groups.
func (r rig) hasGroups(c *client.Client, want ...string) {
	r.Helper()
	groups, err := c.Groups(r.ctx)
	r.check(err)
	var got []string
	for _, group := range groups {
		got = append(got, group.Name)
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.Fatalf("the groups are %v, want %v", got, want)
	}
}

// sleeper submits a job whose worker needs its shipped folder, and waits for that to start.
func (r rig) sleeper(c *client.Client, name string, gpus float64, restarts int) {
	r.Helper()
	dir := r.TempDir()
	r.check(os.WriteFile(filepath.Join(dir, "run"), fmt.Appendf(nil, "echo $$ $MUSTER_GENERATION >>%s; exec sleep 600", r.path(name+".starts")), 0o600))
	spec := job.Spec{Name: name, WorkingDir: dir, Roles: []job.Role{
		{Name: "main", Command: []string{"sh", "run"}, Resources: placement.Resources{"GPU": gpus}, MaxRestarts: restarts},
	}}
	j, err := c.Submit(r.ctx, spec)
	r.check(err)
	r.started(name, 1)
	r.eventually("the ledger to know of the worker", func() bool {
		info, err := j.Info(r.ctx)
		return err == nil && len(info.Workers) == 1 && info.Workers[0].State == client.WorkerReady
	})
}

// A start is one run of a sleeper's worker.
type start struct{ pid, generation int }

func (s start) runs() bool { return syscall.Kill(s.pid, 0) == nil }

func (r rig) starts(name string) (all []start) {
	text, _ := os.ReadFile(r.path(name + ".starts"))
	for line := range strings.Lines(string(text)) {
		var s start
		if _, err := fmt.Sscanln(line, &s.pid, &s.generation); err == nil {
			all = append(all, s)
		}
	}
	return all
}

// started waits for a sleeper's nth start.
func (r rig) started(name string, n int) start {
	r.Helper()
	r.eventually(fmt.Sprint("start ", n, " of ", name), func() bool { return len(r.starts(name)) >= n })
	return r.starts(name)[n-1]
}

// undisturbed checks that the sleeper called "keep" has never been stopped.
func (r rig) undisturbed() {
	r.Helper()
	if starts := r.starts("keep"); len(starts) != 1 || !starts[0].runs() {
		r.Fatalf("the worker has been stopped; its starts are %v", starts)
	}
}
