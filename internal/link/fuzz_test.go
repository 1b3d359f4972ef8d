package link

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/muster/muster/internal/pb"
)

// Whatever one peer sends, its link ends when it hangs up, what waits on it ends once, and the system's actors still answer another.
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
	f.Fuzz(func(t *testing.T, stream []byte) {
		synctest.Test(t, func(t *testing.T) {
			p := overPipe(t)
			ours, theirs := net.Pipe()
			l := p.far.Open(ours)
			// A call and a watch give replies and notices of an end something to reach.
			_, ended := begin(t, l, "anyone", &pb.Ping{})
			gone := collect[*actor.Terminated](p.far, "watcher", func(ctx actor.Context) { ctx.Watch(l.PID("anyone")) })
			synctest.Wait()
			_, _ = theirs.Write(stream) // The link may break before the end.
			synctest.Wait()
			theirs.Close()
			<-l.Context().Done()
			if err := context.Cause(l.Context()); !errors.Is(err, ErrBroken) {
				t.Errorf("the link ended with %v", err)
			}
			if synctest.Wait(); len(ended) != 1 || len(gone) != 1 {
				t.Errorf("the call ended %d times, and the watch %d times", len(ended), len(gone))
			}
			wantEcho(t, p.Link)
		})
	})
}

// A change to a stream mostly spoils a length or a type's name, so this one changes only what is within a sound frame. A
// message arrives as it was sent if it can be decoded, at an actor or a call. One that cannot fails its call, and harms nothing else.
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
	f.Fuzz(func(t *testing.T, kind uint8, toCall bool, payload []byte) {
		synctest.Test(t, func(t *testing.T) {
			l, peer := rawPeer(t)
			defer time.Sleep(time.Second) // For protoactor's dead-letter timer.
			go func() { _, _ = io.Copy(io.Discard, peer) }()
			arrived := make(chan proto.Message, 2)
			spawn(l.system, "inbox", func(ctx actor.Context) {
				if ctx.Sender() != nil {
					arrived <- ctx.Message().(proto.Message)
				}
			})
			call := must(l.Start(t.Context(), "anyone", &pb.Ping{}, func(reply proto.Message, err error) {
				if err == nil {
					arrived <- reply
				}
			}))
			frame := &pb.Frame{Kind: pb.Frame_MESSAGE, Target: "inbox", Sender: "a", Type: types[int(kind)%len(types)], Payload: payload}
			if toCall {
				frame.TargetCall = call.number
			}
			must(peer.Write(encode(hello, frame)))
			synctest.Wait()

			var want, got proto.Message
			if known, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName(frame.Type)); err == nil {
				want = known.New().Interface()
			}
			if want == nil || proto.Unmarshal(payload, want) != nil || frame.Type == "actor.PoisonPill" || toCall && frame.Type == "actor.DeadLetterResponse" {
				want = nil
			}
			if len(arrived) > 0 {
				got = <-arrived
			}
			if !proto.Equal(got, want) || l.Context().Err() != nil || toCall == (l.take(call.number) != nil) {
				t.Errorf("%v has arrived, want %v; or the link has broken (%v); or the call is in the wrong state", got, want, context.Cause(l.Context()))
			}
		})
	})
}
