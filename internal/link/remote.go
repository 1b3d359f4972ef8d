package link

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/muster/muster/internal/pb"
)

// remote is the actor.Process behind every PID of a link.
type remote struct{ *Link }

func (r remote) SendUserMessage(to *actor.PID, envelope any) {
	_, message, sender := actor.UnwrapEnvelope(envelope)
	frame := &pb.Frame{Target: to.Id, TargetCall: to.RequestId, Sender: sender.GetId()}
	if err := r.post(r.ctx, frame, message); err != nil && r.ctx.Err() == nil {
		// Going on without it would break the promise of order.
		r.system.Logger().Error("cannot send a message", slog.Any("error", err))
		r.fail(err)
	}
}

func (r remote) SendSystemMessage(to *actor.PID, message any) {
	switch m := message.(type) {
	case *actor.Watch:
		w := watch{watcher: m.Watcher.Id, target: to.Id}
		if !r.note(&r.watching, w) {
			r.terminated(w, actor.TerminatedReason_AddressTerminated)
			return
		}
		r.out.putNow(&pb.Frame{Kind: pb.Frame_WATCH, Sender: w.watcher, Target: w.target})
	case *actor.Unwatch:
		if w := (watch{watcher: m.Watcher.Id, target: to.Id}); r.strike(&r.watching, w) {
			r.out.putNow(&pb.Frame{Kind: pb.Frame_UNWATCH, Sender: w.watcher, Target: w.target})
		}
	case *actor.Terminated:
		if w := (watch{watcher: to.Id, target: m.Who.Id}); r.strike(&r.watched, w) {
			r.out.putNow(&pb.Frame{Kind: pb.Frame_TERMINATED, Sender: w.target, Target: w.watcher})
		}
	}
}

// Stop does nothing: an actor is stopped only by its own supervisor.
func (remote) Stop(*actor.PID) {}

// severed is the actor.Process behind the PIDs of a link that the system has forgotten.
type severed struct{ *System }

func (severed) SendUserMessage(*actor.PID, any) {}
func (severed) Stop(*actor.PID)                 {}

func (s severed) SendSystemMessage(to *actor.PID, message any) {
	if m, ok := message.(*actor.Watch); ok {
		s.Root.Send(m.Watcher, &actor.Terminated{Who: to, Why: actor.TerminatedReason_AddressTerminated})
	}
}

// post sends message in frame.
func (l *Link) post(ctx context.Context, frame *pb.Frame, message any) error {
	if l.ctx.Err() != nil {
		return context.Cause(l.ctx)
	}
	payload, ok := message.(proto.Message)
	if !ok {
		return fmt.Errorf("%T is not a protobuf message", message)
	}
	var err error
	if frame.Payload, err = proto.Marshal(payload); err != nil {
		return err
	}
	frame.Kind, frame.Type = pb.Frame_MESSAGE, string(proto.MessageName(payload))
	if len(frame.Payload) == 0 { // A dead letter's answer comes from the reader, and a cancellation must not wait.
		l.out.putNow(frame)
		return nil
	}
	return l.out.put(ctx, l.ctx, frame)
}

// deliver acts on a frame from the peer. It passes over kinds that a newer peer may add.
func (l *Link) deliver(frame *pb.Frame) {
	s := l.system
	switch w := (watch{watcher: frame.Sender, target: frame.Target}); frame.Kind {
	case pb.Frame_MESSAGE:
		l.deliverMessage(frame)
	case pb.Frame_WATCH:
		l.note(&l.watched, w)
		s.signal(s.NewLocalPID(w.target), &actor.Watch{Watcher: l.PID(w.watcher)})
	case pb.Frame_UNWATCH:
		l.strike(&l.watched, w)
		s.signal(s.NewLocalPID(w.target), &actor.Unwatch{Watcher: l.PID(w.watcher)})
	case pb.Frame_TERMINATED:
		if w = (watch{watcher: frame.Target, target: frame.Sender}); l.strike(&l.watching, w) {
			l.terminated(w, actor.TerminatedReason_Stopped)
		}
	}
}

func (l *Link) deliverMessage(frame *pb.Frame) {
	message, err := decode(frame)
	if frame.TargetCall != 0 {
		l.answer(frame.TargetCall, message, err)
		return
	}
	envelope := &actor.MessageEnvelope{Message: message}
	if frame.Sender != "" || frame.SenderCall != 0 {
		envelope.Sender = &actor.PID{Address: l.address, Id: frame.Sender, RequestId: frame.SenderCall}
	}
	to := l.system.NewLocalPID(frame.Target)
	if err != nil {
		l.system.Logger().Warn("dropped a message", slog.Any("error", err))
		l.system.DeadLetter.SendUserMessage(to, envelope)
		return
	}
	l.system.Root.Send(to, envelope)
}

// decode accepts Muster's messages, and of protoactor's only the answer to a dead letter. It drops the
// fields of a newer release, so that no process stores or passes on what it does not understand.
func decode(frame *pb.Frame) (proto.Message, error) {
	name := protoreflect.FullName(frame.Type)
	kind, err := protoregistry.GlobalTypes.FindMessageByName(name)
	if err != nil || name.Parent() != "muster.v1" && name != "actor.DeadLetterResponse" {
		return nil, fmt.Errorf("unknown message type %q", name)
	}
	message := kind.New().Interface()
	return message, proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(frame.Payload, message)
}

// terminated tells a watcher by a user message, since a system message would
// overtake those of the peer that are still in the watcher's mailbox.
func (l *Link) terminated(w watch, why actor.TerminatedReason) {
	l.system.Root.Send(l.system.NewLocalPID(w.watcher), &actor.Terminated{Who: l.PID(w.target), Why: why})
}

// note adds w to a set of watches, unless the link has ended.
func (l *Link) note(set *map[watch]struct{}, w watch) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if *set != nil {
		(*set)[w] = struct{}{}
	}
	return *set != nil
}

// strike removes w from a set of watches, and reports whether it was there.
func (l *Link) strike(set *map[watch]struct{}, w watch) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, found := (*set)[w]
	delete(*set, w)
	return found
}
