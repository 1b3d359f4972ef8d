package actors

import (
	"context"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/link/calls"
	"github.com/muster/muster/internal/pb"
)

// mailbox is the actor.Process in front of a worker actor. protoactor's bounded
// mailboxes block or drop when they are full; this one answers. It also acts on
// a cancellation at once, so that it does not wait behind the call that it cancels.
type mailbox struct {
	system *link.System
	actor  *actor.PID
	size   uint32

	mu       sync.Mutex
	admitted map[caller]*admitted
	used     int64
	closed   bool
}

// caller identifies a call: the address of its link, and its number there.
type caller struct {
	link   string
	number uint32
}

// admitted is a call that waits or runs. Its context ends with its caller's, its link, or the worker.
type admitted struct {
	from    *actor.PID
	request *pb.Value
	ctx     context.Context
	cancel  context.CancelFunc
}

func (m *mailbox) SendUserMessage(_ *actor.PID, envelope any) {
	_, message, from := actor.UnwrapEnvelope(envelope)
	via := m.system.Of(from)
	if via == nil {
		return
	}
	switch message := message.(type) {
	case *pb.Call:
		call := &admitted{from: from, request: message.Request}
		if refusal := m.admit(via.Context(), call, time.Duration(message.TimeoutNanos)); refusal != pb.Reply_OK {
			m.system.Root.Send(from, &pb.Reply{Status: refusal})
		} else {
			m.system.Root.Send(m.actor, call)
		}
	case *pb.Ping:
		m.system.Root.Send(from, &pb.Reply{Status: m.state()})
	case *pb.Cancel:
		m.mu.Lock()
		defer m.mu.Unlock()
		if call := m.admitted[caller{from.Address, from.RequestId}]; call != nil {
			call.cancel()
		}
	}
}

// Callers do not watch a worker. Its link ends with it.
func (*mailbox) SendSystemMessage(*actor.PID, any) {}
func (*mailbox) Stop(*actor.PID)                   {}

// state answers a caller who is about to use a new link.
func (m *mailbox) state() pb.Reply_Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return pb.Reply_STOPPED
	}
	return pb.Reply_OK
}

func (m *mailbox) admit(link context.Context, call *admitted, timeout time.Duration) pb.Reply_Status {
	weight := calls.Weight(call.request, m.size)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return pb.Reply_STOPPED
	} else if m.used+weight > calls.MailboxBytes {
		return pb.Reply_MAILBOX_FULL
	}
	m.used += weight
	if timeout > 0 {
		call.ctx, call.cancel = context.WithTimeout(link, timeout)
	} else {
		call.ctx, call.cancel = context.WithCancel(link)
	}
	m.admitted[caller{call.from.Address, call.from.RequestId}] = call
	return pb.Reply_OK
}

// reply frees the call's room first, so that a caller who has the reply can count on the room.
func (m *mailbox) reply(call *admitted, reply *pb.Reply) {
	call.cancel()
	m.mu.Lock()
	refused := m.admitted == nil
	m.used -= calls.Weight(call.request, m.size)
	delete(m.admitted, caller{call.from.Address, call.from.RequestId})
	m.mu.Unlock()
	if !refused {
		m.system.Root.Send(call.from, reply)
	}
}

// close admits no more calls, and cancels those that run.
func (m *mailbox) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	for _, call := range m.admitted {
		call.cancel()
	}
}

// refuseAll answers the calls that a stopped actor has left.
func (m *mailbox) refuseAll() {
	m.mu.Lock()
	left := m.admitted
	m.admitted = nil
	m.mu.Unlock()
	for _, call := range left {
		m.system.Root.Send(call.from, &pb.Reply{Status: pb.Reply_STOPPED})
	}
}
