package actors

import (
	"context"
	"errors"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/link/calls"
	"github.com/muster/muster/internal/pb"
)

// RunWorker runs a worker actor until ctx ends, and returns nil, or until it
// fails, and returns why. By then all that it owned is closed. A worker that
// panics is not restarted in place, since its process may hold device state
// that only an exit can clear: the group restarts the process.
func RunWorker(ctx context.Context, system *link.System, config contract.WorkerConfig) error {
	a := &workerActor{config: config, slots: make(chan struct{}, config.Concurrency)}
	life, fail := context.WithCancel(ctx)
	defer fail()
	a.ctx, a.fail = life, fail
	a.mailbox = &mailbox{system: system, size: config.Mailbox, admitted: map[caller]*admitted{}}

	goroutine := startOneGoroutine()
	defer goroutine.end()
	pid := system.Root.Spawn(actor.PropsFromProducer(func() actor.Actor { return a }, actor.WithDispatcher(goroutine)))
	<-life.Done()
	a.mailbox.close()
	closed := make(closing)
	system.Root.Send(pid, closed)
	err := <-closed
	system.StopActor(pid)
	a.mailbox.refuseAll()
	return errors.Join(a.err, err)
}

// closing has a worker actor end all that it owns, and takes the outcome. That is
// not left to its stop, which an exit of the goroutine would leave half done.
type closing chan error

// workerActor starts calls in order of arrival.
type workerActor struct {
	config  contract.WorkerConfig
	mailbox *mailbox
	ctx     context.Context
	fail    context.CancelFunc
	failed  sync.Once
	err     error

	slots   chan struct{} // Holds a token for each concurrent call.
	running sync.WaitGroup
}

func (a *workerActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		guard(func() error { return a.construct(ctx) }, func(err error) {
			if err != nil && a.ctx.Err() == nil {
				a.failWith(err)
			}
		})
	case *admitted:
		switch {
		case a.ctx.Err() != nil: // It is left to mailbox.refuseAll.
		case a.config.Deliver != nil:
			a.config.Deliver(m.ctx, m.request, func(result *pb.Value, err error) { a.mailbox.reply(m, a.replyOf(result, err)) })
		case a.config.Concurrency > 1:
			a.start(m)
		default:
			a.serve(m)
		}
	case closing:
		a.running.Wait()
		guard(a.config.Close, func(err error) { m <- err })
	}
}

func (a *workerActor) construct(ctx actor.Context) error {
	if err := a.config.Construct(a.ctx); err != nil {
		return err
	}
	a.mailbox.actor = ctx.Self()
	ctx.ActorSystem().ProcessRegistry.Add(a.mailbox, calls.WorkerName(a.config.ID))
	return a.config.Ready()
}

// failWith ends the actor. Of several calls that panic, the first is the cause.
func (a *workerActor) failWith(err error) {
	a.failed.Do(func() { a.err = err })
	a.fail()
}

// start waits for a slot, and so holds back the calls behind this one.
func (a *workerActor) start(m *admitted) {
	select {
	case <-a.ctx.Done():
	case a.slots <- struct{}{}:
		a.running.Go(func() {
			defer func() { <-a.slots }()
			if a.ctx.Err() == nil {
				a.serve(m)
			}
		})
	}
}

func (a *workerActor) serve(m *admitted) {
	var result *pb.Value
	guard(func() (err error) {
		if err = m.ctx.Err(); err == nil {
			result, err = a.config.Handle(m.ctx, m.request)
		}
		return err
	}, func(err error) { a.mailbox.reply(m, a.outcome(result, err)) })
}

// outcome is replyOf, and ends the actor after a panic.
func (a *workerActor) outcome(result *pb.Value, err error) *pb.Reply {
	if panicked, ok := err.(*calls.PanicError); ok { //nolint:errorlint // One that the handler wraps and returns is not its own.
		a.failWith(err)
		a.mailbox.close() // Before the caller hears of it, so that its next call waits for the restart.
		return &pb.Reply{Status: pb.Reply_PANIC, Error: calls.ValidText(panicked.Value), Stack: calls.ValidText(panicked.Stack)}
	}
	return a.replyOf(result, err)
}

func (a *workerActor) replyOf(result *pb.Value, err error) *pb.Reply {
	if err != nil && a.ctx.Err() != nil {
		return &pb.Reply{Status: pb.Reply_STOPPED}
	} else if err != nil {
		return &pb.Reply{Status: pb.Reply_ERROR, Error: calls.ValidText(err.Error())}
	}
	return &pb.Reply{Result: result}
}
