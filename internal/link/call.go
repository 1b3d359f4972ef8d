package link

import (
	"context"
	"errors"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb"
)

// ErrNoActor reports a call to an actor that the peer does not have, or with a message that it does not know.
var ErrNoActor = errors.New("no such actor")

// Call is a request that awaits its reply. It stands in for protoactor's
// Future, which takes no context and races when a reply meets its time-out.
type Call struct {
	link   *Link
	target string
	number uint32
	done   func(proto.Message, error)
}

// Start sends request to the peer's actor, waiting while the link's queue is
// full. Unless it fails, done is called once, with the reply or the link's
// error; done must not block.
func (l *Link) Start(ctx context.Context, target string, request proto.Message, done func(proto.Message, error)) (*Call, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	l.mu.Lock()
	if l.calls == nil {
		l.mu.Unlock()
		return nil, context.Cause(l.ctx)
	}
	for l.lastCall++; l.lastCall == 0 || l.calls[l.lastCall] != nil; {
		l.lastCall++
	}
	call := &Call{link: l, target: target, number: l.lastCall, done: done}
	l.calls[call.number] = call
	l.mu.Unlock()

	err := l.post(ctx, &pb.Frame{Target: target, SenderCall: call.number}, request)
	if err != nil && l.take(call.number) != nil {
		return nil, err
	}
	return call, nil
}

// Ask sends request to the peer's actor, and waits for the reply.
func (l *Link) Ask(ctx context.Context, target string, request proto.Message) (reply proto.Message, err error) {
	answered := make(chan struct{})
	call, startErr := l.Start(ctx, target, request, func(m proto.Message, e error) {
		reply, err = m, e
		close(answered)
	})
	if startErr != nil {
		return nil, startErr
	}
	select {
	case <-answered:
	case <-ctx.Done():
		call.Abandon(context.Cause(ctx))
		<-answered
	}
	return reply, err
}

// Cancel tells the actor that the reply is no longer wanted. The call still ends with its reply.
func (c *Call) Cancel() {
	_ = c.link.post(c.link.ctx, &pb.Frame{Target: c.target, SenderCall: c.number}, &pb.Cancel{}) // If the link has broken, so has the call.
}

// Abandon ends the call with err, unless it has ended already.
func (c *Call) Abandon(err error) { c.link.answer(c.number, nil, err) }

func (l *Link) answer(number uint32, reply proto.Message, err error) {
	if _, dead := reply.(*actor.DeadLetterResponse); dead {
		reply, err = nil, ErrNoActor
	}
	if call := l.take(number); call != nil {
		call.done(reply, err)
	}
}

func (l *Link) take(number uint32) *Call {
	l.mu.Lock()
	defer l.mu.Unlock()
	call := l.calls[number]
	delete(l.calls, number)
	return call
}
