package link

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"testing"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/muster/muster/internal/pb"
)

// Whatever one peer sends, its link ends when it hangs up, as does what waits on it, and the system's actors still answer another.
func FuzzFrames(f *testing.F) {
	value := must(proto.Marshal(&pb.Value{Type: "text", Data: []byte("hello")}))
	for _, frames := range [][]*pb.Frame{
		{{Kind: pb.Frame_MESSAGE, Target: "echo", SenderCall: 1, Type: "muster.v1.Value", Payload: value}, {}},
		{{Kind: pb.Frame_MESSAGE, TargetCall: 1, Type: "actor.DeadLetterResponse"}},
		{{Kind: pb.Frame_MESSAGE, Target: "echo", Sender: "a", Type: "actor.PoisonPill"}},
		{{Kind: pb.Frame_MESSAGE, Target: "eventstream", Type: "muster.v1.Ping"}, {Kind: pb.Frame_MESSAGE, Target: "deadletter", Type: "muster.v1.Ping"}},
		{{Kind: pb.Frame_WATCH, Target: "echo", Sender: "a"}, {Kind: pb.Frame_UNWATCH, Target: "echo", Sender: "a"}},
		{{Kind: pb.Frame_MESSAGE, TargetCall: 1, Type: "muster.v1.Value", Payload: value}, {Kind: pb.Frame_TERMINATED, Target: "watcher", Sender: "anyone"}},
		{{Kind: pb.Frame_WATCH, Target: "nobody"}, {Kind: pb.Frame_WATCH, Target: "eventstream"}, {Kind: pb.Frame_TERMINATED, Target: "echo", Sender: "a"}},
	} {
		f.Add(append(encode(hello), encode(frames...)...))
	}
	f.Add(append(encode(hello), 0xff, 0xff, 0xff, 0x7f))
	nearEnd, farEnd := net.Pipe()
	p := newPair(f, nearEnd, farEnd) // A system takes too long to make for each input.
	f.Fuzz(func(t *testing.T, stream []byte) {
		l, peer := stranger(t, p.far)
		// A call and a watch give replies and notices of an end something to reach.
		_, ended := begin(t, l, "anyone", &pb.Ping{})
		watching := make(chan struct{})
		gone := collect[*actor.Terminated](p.far, "watcher", func(ctx actor.Context) {
			ctx.Watch(l.PID("anyone"))
			close(watching)
		})
		defer p.far.StopActor(p.far.NewLocalPID("watcher"))
		<-watching
		_, _ = peer.Write(stream) // The link may break before the end.
		peer.Close()
		<-l.Context().Done()
		if err := context.Cause(l.Context()); !errors.Is(err, ErrBroken) {
			t.Errorf("the link ended with %v", err)
		}
		_, _ = next(t, ended), next(t, gone)
		wantEcho(t, p.Link)
	})
}

// stranger opens a link of a system, and returns the other end, from which all is read and dropped.
func stranger(t *testing.T, s *System) (*Link, net.Conn) {
	ours, theirs := net.Pipe()
	t.Cleanup(func() { theirs.Close() })
	go func() { _, _ = io.Copy(io.Discard, theirs) }()
	return s.Open(ours), theirs
}

// A change to a stream mostly spoils a length or a type's name, so this one changes only what is within a sound frame. A
// message arrives as it was sent, less unknown fields, at an actor or a call. One that cannot be decoded fails its call, and harms nothing else.
func FuzzMessage(f *testing.F) {
	types := []string{"actor.DeadLetterResponse", "actor.PoisonPill", "muster.v1.Unknown"}
	protoregistry.GlobalTypes.RangeMessages(func(kind protoreflect.MessageType) bool {
		if name := kind.Descriptor().FullName(); name.Parent() == "muster.v1" {
			types = append(types, string(name))
		}
		return true
	})
	slices.Sort(types)
	for _, message := range []proto.Message{
		&pb.Call{Request: &pb.Value{Type: "text", Data: []byte("hello")}, TimeoutNanos: 1},
		&pb.Reply{Status: pb.Reply_PANIC, Error: "no"},
		&pb.Register{Node: &pb.Node{Name: "a", Labels: map[string]string{"k": "v"}, Gpus: []*pb.Gpu{{Index: 1}}}},
		&pb.BundleOrder{Workers: []*pb.WorkerOrder{{Program: &pb.Program{Args: []string{"true"}}}}},
		&actor.DeadLetterResponse{}, &actor.PoisonPill{},
	} {
		for _, toCall := range []bool{false, true} {
			f.Add(uint8(slices.Index(types, string(proto.MessageName(message)))), toCall, must(proto.Marshal(message)))
		}
	}
	f.Add(uint8(slices.Index(types, "muster.v1.Reply")), true, []byte("\xf8\x07\x01")) // A field of a newer release.
	system, arrived := newSystem(f), make(chan proto.Message, 2)
	spawn(system, "inbox", func(ctx actor.Context) {
		if ctx.Sender() != nil {
			arrived <- ctx.Message().(proto.Message)
		}
	})
	f.Fuzz(func(t *testing.T, kind uint8, toCall bool, payload []byte) {
		l, peer := stranger(t, system)
		call := must(l.Start(t.Context(), "anyone", &pb.Ping{}, func(reply proto.Message, err error) {
			if err == nil {
				arrived <- reply
			}
		}))
		frame := &pb.Frame{Kind: pb.Frame_MESSAGE, Target: "inbox", Sender: "a", Type: types[int(kind)%len(types)], Payload: payload}
		if toCall {
			frame.TargetCall = call.number
		}
		must(peer.Write(encode(hello, frame, &pb.Frame{Kind: pb.Frame_MESSAGE, Target: "inbox", Sender: "a", Type: "muster.v1.Ping"})))

		wanted := []proto.Message{&pb.Ping{}}
		known, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName(frame.Type))
		if err == nil && frame.Type != "actor.PoisonPill" && (!toCall || frame.Type != "actor.DeadLetterResponse") {
			if message := known.New().Interface(); (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(payload, message) == nil {
				wanted = slices.Insert(wanted, 0, message)
			}
		}
		for _, want := range wanted {
			if got := next(t, arrived); !proto.Equal(got, want) {
				t.Fatalf("%T %v has arrived, want %T %v", got, got, want, want)
			}
		}
		if open := l.take(call.number) != nil; open == toCall {
			t.Errorf("the call is still open: %t", open)
		}
	})
}
