package link

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/release"
)

// between returns both ends of a link between two releases. The far one has an echo.
func between(t *testing.T, nearStamp, farStamp release.Stamp) (near, far *Link) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	here, there := newSystem(t), newSystem(t)
	here.stamp, there.stamp = nearStamp, farStamp
	spawn(there, "echo", func(ctx actor.Context) {
		if m, ok := ctx.Message().(*pb.Value); ok {
			ctx.Respond(&pb.Value{Type: m.Type, Data: m.ProtoReflect().GetUnknown()})
		}
	})
	return here.Open(must(net.Dial("tcp", listener.Addr().String()))), there.Open(must(listener.Accept()))
}

func TestLinkHasTheHighestVersionOfBoth(t *testing.T) {
	near, far := between(t, "new 2-4", "old 1-3")
	if wantEcho(t, near); near.Agreed() != 3 || far.Agreed() != 3 {
		t.Errorf("the ends speak %d and %d", near.Agreed(), far.Agreed())
	}
}

func TestBothEndsOfALinkNameADistantRelease(t *testing.T) {
	near, far := between(t, "0.1.0 1-1", "0.3.0 2-3")
	for l, says := range map[*Link]string{near: "the peer is Muster 0.3.0", far: "the peer is Muster 0.1.0"} {
		next(t, l.Context().Done())
		if err := context.Cause(l.Context()); !errors.Is(err, release.ErrIncompatible) || !strings.Contains(err.Error(), says) {
			t.Errorf("error = %v, want %q", err, says)
		}
	}
}

func TestFieldsOfANewerReleaseAreDropped(t *testing.T) {
	near, _ := between(t, "new 1-2", "old 1-1")
	request := &pb.Value{Type: "hello"}
	request.ProtoReflect().SetUnknown([]byte{0xf8, 0x07, 1}) // Field 127.
	if reply, err := near.Ask(t.Context(), "echo", request); err != nil || !proto.Equal(reply, &pb.Value{Type: "hello"}) {
		t.Errorf("the actor was given %v, %v", reply, err)
	}
}
