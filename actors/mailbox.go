package actors

import (
	"cmp"
	"context"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
)

const (
	// MailboxBytes is the room in a worker's mailbox.
	MailboxBytes = 256 << 20
	// defaultMailbox is how many small calls fill it, unless the worker was given another size.
	defaultMailbox = 1024
)

// CallWeight is the room that a request takes in a mailbox for size calls, so
// that one measure bounds both calls and bytes. Callers pace themselves by it.
func CallWeight(request *pb.Value, size uint32) int64 {
	return max(int64(len(request.GetData())), MailboxBytes/int64(cmp.Or(size, defaultMailbox)), 1)
}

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
		if refusal := m.admit(via.Context(), call); refusal != pb.Reply_OK {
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

func (m *mailbox) admit(link context.Context, call *admitted) pb.Reply_Status {
	weight := CallWeight(call.request, m.size)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return pb.Reply_STOPPED
	} else if m.used+weight > MailboxBytes {
		return pb.Reply_MAILBOX_FULL
	}
	m.used += weight
	call.ctx, call.cancel = context.WithCancel(link)
	m.admitted[caller{call.from.Address, call.from.RequestId}] = call
	return pb.Reply_OK
}

// reply frees the call's room first, so that a caller who has the reply can count on the room.
func (m *mailbox) reply(call *admitted, reply *pb.Reply) {
	call.cancel()
	m.mu.Lock()
	m.used -= CallWeight(call.request, m.size)
	delete(m.admitted, caller{call.from.Address, call.from.RequestId})
	m.mu.Unlock()
	m.system.Root.Send(call.from, reply)
}

// close admits no more calls, and cancels the one that runs.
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
