package actors

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
)

// Handler runs the user's code for one call.
type Handler func(ctx context.Context, request *pb.Value) (*pb.Value, error)

// WorkerConfig describes the actor of a worker process.
type WorkerConfig struct {
	ID *pb.WorkerId
	// Mailbox bounds the calls that wait or run; see CallWeight.
	Mailbox uint32
	// Construct runs as the actor's first message. What it gives to owner lasts as long as the actor.
	Construct func(ctx context.Context, owner *Owner) (Handler, error)
	// Ready is called once the actor is constructed. An error ends the actor.
	Ready func() error
}

// WorkerName returns the id at which a worker's actor is called. It holds the
// generation, so a call for a worker never reaches its replacement.
func WorkerName(id *pb.WorkerId) string {
	return fmt.Sprintf("worker/%s/%s/%d/%d", id.Group, id.Role, id.Index, id.Generation)
}

// PanicError is a panic in the user's code.
type PanicError struct {
	Value string
	Stack string
}

func (e *PanicError) Error() string { return "panic: " + e.Value }

// RunWorker runs a worker actor until ctx ends, and returns nil, or until it
// fails, and returns why. By then all that it owned is closed. A worker that
// panics is not restarted in place, since its process may hold device state
// that only an exit can clear: the group restarts the process.
func RunWorker(ctx context.Context, system *link.System, config WorkerConfig) error {
	a := &workerActor{config: config}
	life, fail := context.WithCancel(ctx)
	defer fail()
	a.ctx, a.fail = life, fail
	a.mailbox = &mailbox{system: system, size: config.Mailbox, admitted: map[caller]*admitted{}}

	pid := system.Root.Spawn(actor.PropsFromProducer(func() actor.Actor { return a }))
	<-life.Done()
	a.mailbox.close()
	system.StopActor(pid)
	a.mailbox.refuseAll()
	return a.err
}

// workerActor runs calls one at a time, in order of arrival.
type workerActor struct {
	config  WorkerConfig
	mailbox *mailbox
	owner   Owner
	handle  Handler
	ctx     context.Context
	fail    context.CancelFunc
	err     error
}

func (a *workerActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		if err := a.construct(ctx); err != nil && a.ctx.Err() == nil {
			a.err = err
			a.fail()
		}
	case *admitted:
		if a.ctx.Err() == nil {
			a.mailbox.reply(m, a.call(m))
		}
	case *actor.Stopped:
		a.err = errors.Join(a.err, guarded(a.owner.Close))
	}
}

func (a *workerActor) construct(ctx actor.Context) error {
	err := guarded(func() (err error) {
		a.handle, err = a.config.Construct(a.ctx, &a.owner)
		return err
	})
	if err != nil {
		return err
	}
	a.mailbox.actor = ctx.Self()
	ctx.ActorSystem().ProcessRegistry.Add(a.mailbox, WorkerName(a.config.ID))
	return a.config.Ready()
}

func (a *workerActor) call(m *admitted) *pb.Reply {
	reply := &pb.Reply{}
	err := m.ctx.Err()
	if err == nil {
		err = guarded(func() (err error) {
			reply.Result, err = a.handle(m.ctx, m.request)
			return err
		})
	}
	if panicked, ok := err.(*PanicError); ok { //nolint:errorlint // One that the handler wraps and returns is not its own.
		a.err = err
		a.fail()
		a.mailbox.close() // Before the caller hears of it, so that its next call waits for the restart.
		return &pb.Reply{Status: pb.Reply_PANIC, Error: ValidText(panicked.Value), Stack: ValidText(panicked.Stack)}
	} else if err != nil && a.ctx.Err() != nil {
		return &pb.Reply{Status: pb.Reply_STOPPED}
	} else if err != nil {
		return &pb.Reply{Status: pb.Reply_ERROR, Error: ValidText(err.Error())}
	}
	return reply
}

func guarded(run func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &PanicError{Value: fmt.Sprint(value), Stack: string(debug.Stack())}
		}
	}()
	return run()
}

// ValidText makes any text fit a protobuf string.
func ValidText(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), 64<<10)], "\ufffd")
}

// Owner holds the endpoints, and whatever else ends with a worker actor. It is safe for concurrent use.
type Owner struct {
	mu      sync.Mutex
	closers []func() error
	closed  bool
}

// Own has closer called when the actor stops, before those that were given
// earlier. If it has stopped already, Own calls closer at once and fails.
func (o *Owner) Own(closer func() error) error {
	o.mu.Lock()
	closed := o.closed
	if !closed {
		o.closers = append(o.closers, closer)
	}
	o.mu.Unlock()
	if closed {
		return errors.Join(errors.New("the worker has stopped"), closer())
	}
	return nil
}

// Close calls every closer, the latest first. It may be called again.
func (o *Owner) Close() (err error) {
	o.mu.Lock()
	closers := o.closers
	o.closers, o.closed = nil, true
	o.mu.Unlock()
	for _, closer := range closers {
		defer func() { err = errors.Join(err, closer()) }()
	}
	return nil
}
