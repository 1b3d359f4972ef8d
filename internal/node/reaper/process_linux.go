package reaper

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Process is a worker and all that it has started. It is safe for concurrent use.
type Process struct {
	pid     int
	mark    mark
	reaper  *exec.Cmd
	pipes   pipes
	reports *gob.Decoder

	mu     sync.Mutex
	orders *gob.Encoder
	killAt time.Time // Zero until the first Stop.

	done chan struct{}
	exit Exit
}

// Start runs the command under a new reaper, and returns once the worker's
// program has been executed. The error says why it could not be; it matches
// [io/fs.ErrNotExist] or [io/fs.ErrPermission] where those apply.
func Start(c Command) (*Process, error) {
	if len(c.Args) == 0 || c.Args[0] == "" {
		return nil, errors.New("cannot start an empty command: name a program")
	}
	p := &Process{done: make(chan struct{})}
	if err := p.start(c); err != nil {
		return nil, fmt.Errorf("cannot start %q: %w", c.Args[0], err)
	}
	go func() {
		defer close(p.done)
		p.exit = p.finish()
	}()
	return p, nil
}

func (p *Process) start(c Command) error {
	order, err := resolve(c)
	if err != nil {
		return err
	}
	if err := p.startReaper(c); err != nil {
		p.pipes.close()
		return fmt.Errorf("start its reaper: %w", err)
	}
	p.mark = newMark(ownerOf(c.Hold), p.reaper.Process.Pid)
	order.Mark, order.Env = p.mark, append(order.Env, p.mark.variable())

	var answer launched
	if p.orders.Encode(order) != nil || p.reports.Decode(&answer) != nil {
		return fmt.Errorf("its reaper ended early: %s", p.finish().Cause)
	}
	if p.pid = answer.Pid; p.pid != 0 {
		return nil
	}
	p.finish()
	if answer.Errno != 0 {
		return explain(order.Path, answer.Errno)
	}
	return errors.New(answer.Error)
}

func (p *Process) startReaper(c Command) error {
	theirs, err := p.pipes.open(c.Stdout, c.Stderr)
	defer theirs.close()
	if err != nil {
		return err
	}
	p.orders, p.reports = gob.NewEncoder(p.pipes.orders), gob.NewDecoder(p.pipes.reports)
	// The node's variables may hold the token, which a worker would find in its parent's environment.
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "MUSTER_TOKEN=") })
	p.reaper = &exec.Cmd{
		Path:        "/proc/self/exe", // Still this program after an upgrade has replaced its file.
		Args:        []string{reaperName},
		Env:         append(inherited, reaperVariable+"=1", "GOMAXPROCS=1"),
		Stdout:      theirs.stdout,
		Stderr:      theirs.stderr,
		ExtraFiles:  []*os.File{theirs.orders, theirs.reports, c.Hold},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	return p.reaper.Start()
}

// finish waits for the tree to go, and frees all that startReaper made.
func (p *Process) finish() Exit {
	defer p.pipes.close()

	var status syscall.WaitStatus
	if p.reports.Decode(&status) == nil {
		_ = p.reaper.Wait() // The worker's status is the one that counts.
		return exitOf(status)
	}

	// Until it is waited for, the dead reaper keeps its id, and so its session's,
	// from being given to a stranger.
	sweepAfter(p.reaper.Process.Pid, p.mark)
	exit := exitOf(syscall.WaitStatus(syscall.SIGKILL))
	_ = p.reaper.Wait() // ProcessState has the outcome.
	if state := p.reaper.ProcessState; state != nil {
		exit.Cause += fmt.Sprintf(" (its reaper died: %s)", exitOf(state.Sys().(syscall.WaitStatus)).Cause)
	}
	return exit
}

// Pid returns the worker's process id.
func (p *Process) Pid() int { return p.pid }

// Stop sends SIGTERM and SIGCONT to the whole tree, and SIGKILL after grace; with
// no grace it kills at once. It does not block. A later call can only bring the
// kill forward.
//
// The grace is the tree's, not only the worker's: a program that is saving its
// state keeps its time when the shell that started it dies of the SIGTERM.
func (p *Process) Stop(grace time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if at := time.Now().Add(grace); p.killAt.IsZero() || at.Before(p.killAt) {
		p.killAt = at
		_ = p.orders.Encode(grace)                   // Fails only when the reaper has ended.
		_ = p.reaper.Process.Signal(syscall.SIGCONT) // Whoever paused the tree may have paused its reaper too.
	}
}

// Wait returns once the whole tree is gone and all its output has been written.
func (p *Process) Wait() Exit {
	<-p.done
	return p.exit
}

func exitOf(status syscall.WaitStatus) Exit {
	if !status.Signaled() {
		return Exit{Code: status.ExitStatus(), Cause: fmt.Sprintf("exit code %d", status.ExitStatus())}
	}
	name := unix.SignalName(status.Signal())
	if name == "" {
		name = fmt.Sprintf("signal %d", status.Signal())
	}
	return Exit{Code: 128 + int(status.Signal()), Cause: "killed by " + name}
}
