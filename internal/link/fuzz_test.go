package link

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb"
)

// Whatever one peer sends, its link ends when it hangs up, and the system's actors still answer another.
func FuzzFrames(f *testing.F) {
	value := must(proto.Marshal(&pb.Value{Type: "text", Data: []byte("hello")}))
	for _, frames := range [][]*pb.Frame{
		{{Kind: pb.Frame_MESSAGE, Target: "echo", SenderCall: 1, Type: "muster.v1.Value", Payload: value}, {}},
		{{Kind: pb.Frame_MESSAGE, TargetCall: 1, Type: "actor.DeadLetterResponse"}},
		{{Kind: pb.Frame_MESSAGE, Target: "echo", Sender: "a", Type: "actor.PoisonPill"}},
		{{Kind: pb.Frame_MESSAGE, Target: "eventstream", Type: "muster.v1.Ping"}, {Kind: pb.Frame_MESSAGE, Target: "deadletter", Type: "muster.v1.Ping"}},
		{{Kind: pb.Frame_WATCH, Target: "echo", Sender: "a"}, {Kind: pb.Frame_UNWATCH, Target: "echo", Sender: "a"}},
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
			_, _ = theirs.Write(stream) // The link may break before the end.
			synctest.Wait()
			theirs.Close()
			<-l.Context().Done()
			if err := context.Cause(l.Context()); !errors.Is(err, ErrBroken) {
				t.Errorf("the link ended with %v", err)
			}
			wantEcho(t, p.Link)
		})
	})
}
