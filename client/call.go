package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/link/calls"
	"github.com/muster/muster/internal/link/codec"
	"github.com/muster/muster/internal/pb"
)

// Call runs the actor's handler for the type of request, and returns its result.
//
// Requests and results are protobuf messages, or any value whose exported fields
// hold plain data, of up to 64 MiB. R must be named as the handler's result type
// is; struct{} discards any result. By default an actor runs one call at a time, and one
// client's calls in the order in which they were made. A call waits for an actor
// that is restarting. When ctx ends, so does the handler's context.
//
// A failure at the actor is an [*ActorError].
func Call[R any](ctx context.Context, actor *Actor, request any) (R, error) {
	return Start[R](ctx, actor, request).Wait(ctx)
}

// CallAll makes the same call to each actor at once, and returns the results in
// their order. The first failure cancels the other calls, so that ranks that wait
// for each other do not hang, and is the one returned.
func CallAll[R any](ctx context.Context, all Actors, request any) ([]R, error) {
	encoded, err := codec.Encode(request)
	if err != nil {
		return nil, err
	}
	results := make([]R, len(all))
	group, ctx := errgroup.WithContext(ctx)
	for i, actor := range all {
		group.Go(func() (err error) {
			results[i], err = start[R](ctx, actor, encoded).Wait(ctx)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return results, nil
}

// A Pending is a call that has been started.
type Pending[R any] struct {
	actor *Actor
	line  *line
	done  chan struct{}
	once  sync.Once
	// One of these is set when done is closed.
	reply  *pb.Reply
	err    error
	broken error
}

// Start is [Call] without waiting for the result, so that many calls can be under
// way. It returns once the request is sent, and so waits while this client's
// earlier calls fill the actor's mailbox. ctx bounds the whole call.
func Start[R any](ctx context.Context, actor *Actor, request any) *Pending[R] {
	encoded, err := codec.Encode(request)
	if err != nil {
		p := &Pending[R]{done: make(chan struct{}), err: err}
		close(p.done)
		return p
	}
	return start[R](ctx, actor, encoded)
}

func start[R any](ctx context.Context, actor *Actor, request *pb.Value) *Pending[R] {
	p := &Pending[R]{actor: actor, done: make(chan struct{})}
	if err := p.send(ctx, request); err != nil {
		p.finish(nil, err, nil)
	}
	return p
}

func (p *Pending[R]) send(ctx context.Context, request *pb.Value) error {
	a := p.actor
	if a.turn.Acquire(ctx, 1) != nil {
		return a.failure(a.Node(), context.Cause(ctx))
	}
	defer a.turn.Release(1)
	weight := calls.Weight(request, a.spec.Program.Mailbox)
	for {
		l, err := a.connect(ctx)
		if err != nil {
			return err
		}
		if err := a.awaitRoom(ctx, l, weight); err != nil {
			return err
		}
		if p.line = l; a.line.Load() == l && p.post(ctx, request, weight) == nil {
			return nil
		}
		// Nothing was sent, so the call may go to the next generation.
		if l.window.Release(weight); ctx.Err() != nil {
			return a.failure(l.node, context.Cause(ctx))
		}
	}
}

func (a *Actor) awaitRoom(ctx context.Context, l *line, weight int64) error {
	const reason = "its mailbox is full of this client's earlier calls"
	if l.window.TryAcquire(weight) {
		return nil
	}
	explain := explainer{voice: a.view.client.voice}
	defer explain.stop()
	explain.because(fmt.Sprintf("waiting for %v: %s", a, reason))
	if l.window.Acquire(ctx, weight) != nil {
		return a.failure(l.node, &waitError{reason, context.Cause(ctx)})
	}
	return nil
}

func (p *Pending[R]) post(ctx context.Context, request *pb.Value, weight int64) error {
	l := p.line
	// The reply can come before Start has returned.
	var mu sync.Mutex
	var answered bool
	stop := func() bool { return false }
	message := &pb.Call{Request: request}
	deadline, limited := ctx.Deadline()
	if limited {
		message.TimeoutNanos = max(1, int64(time.Until(deadline)))
	}
	call, err := l.Start(ctx, l.name, message, func(message proto.Message, err error) {
		mu.Lock()
		answered = true
		stop()
		mu.Unlock()
		reply, _ := message.(*pb.Reply)
		if status := reply.GetStatus(); status == pb.Reply_PANIC || status == pb.Reply_STOPPED {
			p.actor.hangUp(l)
		}
		l.window.Release(weight)
		if limited && reply.GetStatus() == pb.Reply_ERROR && !time.Now().Before(deadline) { // The handler's clock rang first.
			p.finish(nil, p.actor.failure(l.node, context.DeadlineExceeded), nil)
		}
		p.finish(reply, nil, err)
	})
	mu.Lock()
	defer mu.Unlock()
	if err == nil && !answered && ctx.Done() != nil {
		stop = context.AfterFunc(ctx, func() {
			p.finish(nil, p.actor.failure(l.node, context.Cause(ctx)), nil)
			call.Cancel() // The room in the mailbox comes back with the reply.
		})
	}
	return err
}

func (p *Pending[R]) finish(reply *pb.Reply, err, broken error) {
	p.once.Do(func() {
		p.reply, p.err, p.broken = reply, err, broken
		close(p.done)
	})
}

// Done is closed when the call has ended.
func (p *Pending[R]) Done() <-chan struct{} { return p.done }

// Wait returns the call's result. If its own ctx ends first, the call goes on, and can be waited for again.
func (p *Pending[R]) Wait(ctx context.Context) (result R, err error) {
	if !p.await(ctx) {
		return result, p.actor.failure(p.line.node, context.Cause(ctx))
	}
	if p.err != nil {
		return result, p.err
	}
	switch status := p.reply.GetStatus(); {
	case p.broken != nil:
		err = p.actor.explain(ctx, p.line, p.broken)
	case status == pb.Reply_OK:
		if result, err = codec.Decode[R](p.reply.GetResult()); err == nil {
			return result, nil
		}
	case status == pb.Reply_STOPPED:
		err = p.actor.explain(ctx, p.line, errors.New("it stopped before it had answered"))
	case status == pb.Reply_MAILBOX_FULL:
		err = fmt.Errorf("%w: other callers have taken its room, for as many calls as WithMailbox allows or for %d MiB of them", ErrMailboxFull, calls.MailboxBytes>>20)
	case status == pb.Reply_PANIC:
		err = fmt.Errorf("%w: %s", ErrPanic, p.reply.Error)
	default:
		err = errors.New(p.reply.Error)
	}
	failure := p.actor.failure(p.line.node, err)
	failure.Stack = p.reply.GetStack()
	return result, failure
}

// await reports whether the call ended before ctx. A handler may take any time, but a silent process is worth a notice.
func (p *Pending[R]) await(ctx context.Context) bool {
	select {
	case <-p.done:
		return true
	default:
	}
	look := time.NewTicker(quiet)
	defer look.Stop()
	for {
		select {
		case <-p.done:
			return true
		case <-ctx.Done():
			return false
		case <-look.C:
			c := p.actor.view.client
			if silent := p.line.Silence() > c.setting.LinkTimeout/4; p.line.missed.CompareAndSwap(!silent, silent) && silent {
				c.notice(fmt.Sprintf("%v has fallen silent; its calls fail after %v of that", p.actor, c.setting.LinkTimeout))
			}
		}
	}
}
