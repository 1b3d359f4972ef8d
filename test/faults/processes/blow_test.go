//go:build faults

package processes

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/client"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/worker"
)

// A blow is a signal that an actor gives to itself or to a peer, so that it comes in the middle of its work.
type blow struct {
	PID    int
	Signal syscall.Signal
}

// strike returns once the process has stopped or died. The zero blow does nothing.
func (b blow) strike() error {
	if b.PID == 0 {
		return nil
	}
	if b.PID == os.Getpid() { // A signal to the process may go to another thread, while this one runs on for milliseconds.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		return unix.Tgkill(b.PID, unix.Gettid(), b.Signal)
	}
	err := syscall.Kill(b.PID, b.Signal)
	for err == nil && !slices.Contains([]string{"", "T", "Z"}, statusOf(b.PID, "State")) {
		time.Sleep(time.Millisecond)
	}
	return err
}

// A mishap is one case of a test: the rank of the actor that gets a signal, and how the bytes move.
type mishap struct {
	victim  int
	signal  syscall.Signal
	backend string
}

func (m mishap) String() string {
	return fmt.Sprintf("%s to rank %d %s", unix.SignalName(m.signal), m.victim, m.backend)
}

// mishaps has both signals to ranks 0 and 1, over each back end.
func mishaps(backends ...string) (all []mishap) {
	for _, backend := range backends {
		for victim := range 2 {
			all = append(all, mishap{victim, syscall.SIGKILL, backend}, mishap{victim, syscall.SIGSTOP, backend})
		}
	}
	return all
}

// dataTimeouts make an endpoint wait for 6 s, which is not its default.
const dataTimeouts = "link=12s"

// stage spawns the actors of a mishap, and returns its blow.
func (m mishap) stage(c cluster, kind string, count int) (client.Actors, blow) {
	actors := c.spawn(kind, count, client.WithEnv("MUSTER_BACKENDS", m.backend))
	return actors, blow{call[int](c, actors[m.victim], pid{}), m.signal}
}

// blamed is what the others' errors must say.
func (m mishap) blamed(actors client.Actors) string {
	return regexp.QuoteMeta(actors[m.victim].String()) + map[syscall.Signal]string{syscall.SIGKILL: ".*peer lost", syscall.SIGSTOP: ".*peer lost.* 6s"}[m.signal]
}

// resume continues a victim that was stopped, and reports whether it was.
func (c cluster) resume(b blow) bool {
	if b.Signal == syscall.SIGSTOP {
		c.Check(syscall.Kill(b.PID, syscall.SIGCONT))
	}
	return b.Signal == syscall.SIGSTOP
}

// Requests that several kinds of actor take.
type (
	pid struct{}
	// inspect asks for what the actor holds, once the calls before it have ended.
	inspect struct{}
)

func tellPID(w *worker.Worker) {
	worker.Handle(w, func(context.Context, pid) (int, error) { return os.Getpid(), nil })
}

// A trap is an endpoint that can act just before one of its reads.
type trap struct {
	transport.Endpoint
	left   atomic.Int32
	spring func()
}

// set has spring called before the nth read from now.
func (t *trap) set(nth int32, spring func()) {
	t.spring = spring
	t.left.Store(nth)
}

func (t *trap) Dial(ctx context.Context, peer transport.Address, service string) (transport.Link, error) {
	link, err := t.Endpoint.Dial(ctx, peer, service)
	if err != nil {
		return nil, err
	}
	return trapLink{link, t}, nil
}

func (t *trap) Serve(service string, handle func(transport.Link)) (func(), error) {
	return t.Endpoint.Serve(service, func(link transport.Link) { handle(trapLink{link, t}) })
}

type trapLink struct {
	transport.Link
	trap *trap
}

func (l trapLink) Read(ctx context.Context, pieces []transport.Piece, after transport.After) error {
	if l.trap.left.Add(-1) == 0 {
		l.trap.spring()
	}
	return l.Link.Read(ctx, pieces, after)
}

// reused is what memory is filled with once it is the application's again.
const reused = 0xee

func fill(memory []byte, value byte) {
	memory[0] = value
	for done := 1; done < len(memory); done *= 2 {
		copy(memory[done:], memory[:done])
	}
}

func holdsOnly(memory []byte, value byte) bool {
	return bytes.Count(memory, []byte{value}) == len(memory)
}
