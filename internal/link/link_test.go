package link

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/release"
	"github.com/muster/muster/internal/timing"
)

func TestBurstArrivesWholeAndInOrder(t *testing.T) {
	p := overTCP(t)
	inbox := collect[*pb.Value](p.far, "inbox", nil)
	data := func(i int) []byte { return bytes.Repeat([]byte{byte(i), byte(i >> 8)}, 32<<10) }
	for i := range 500 {
		p.near.Root.Send(p.PID("inbox"), &pb.Value{Data: data(i)})
		p.near.Root.Send(p.PID("inbox"), &pb.Value{}) // An empty one waits for no room, but keeps its place.
	}
	for i := range 500 {
		if !bytes.Equal(next(t, inbox).Data, data(i)) || len(next(t, inbox).Data) != 0 {
			t.Fatalf("message %d is damaged or out of order", i)
		}
	}
}

func TestFlushLetsALastMessageOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := overPipe(t)
		inbox := collect[*pb.Value](p.far, "inbox", nil)
		p.near.Root.Send(p.PID("inbox"), &pb.Value{Data: make([]byte, 1<<20)})
		p.near.Flush(t.Context())
		p.near.Close()
		if got := len(next(t, inbox).Data); got != 1<<20 {
			t.Errorf("%d bytes came", got)
		}
	})
}

func TestMessageSizeLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := overPipe(t)
		inbox := collect[*pb.Value](p.far, "inbox", nil)
		huge := &pb.Value{Data: make([]byte, maxFrame+1)}
		if _, err := p.Ask(t.Context(), "inbox", huge); err == nil || errors.Is(err, ErrBroken) || !strings.Contains(err.Error(), "limit of 64 MiB") {
			t.Errorf("a call over the limit: %v", err)
		}
		p.near.Root.Send(p.PID("inbox"), &pb.Value{Type: "largest", Data: huge.Data[:MaxMessage]})
		if got := len(next(t, inbox).Data); got != MaxMessage {
			t.Errorf("%d bytes came", got)
		}
	})
}

func TestMessageThatCannotBeSentBreaksTheLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := overPipe(t)
		p.near.Root.Send(p.PID("echo"), "a Go string")
		if err := context.Cause(p.Context()); !errors.Is(err, ErrBroken) || !strings.Contains(err.Error(), "not a protobuf message") {
			t.Errorf("the link's state: %v", err)
		}
	})
}

func TestIdleLinkHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := overPipe(t)
		select {
		case <-p.Context().Done():
			t.Fatal(context.Cause(p.Context()))
		case <-time.After(3 * timing.DefaultLink):
		}
		if silence := p.Silence(); silence > timing.DefaultLink/keepalives {
			t.Errorf("silent for %v", silence)
		}
	})
}

// rawPeer returns a link, and the other end of its connection for the test to play.
func rawPeer(t *testing.T) (*Link, net.Conn) {
	nearEnd, farEnd := net.Pipe()
	return newSystem(t).Open(nearEnd), farEnd
}

func encode(frames ...*pb.Frame) []byte {
	var stream bytes.Buffer
	for _, frame := range frames {
		must(protodelim.MarshalTo(&stream, frame))
	}
	return stream.Bytes()
}

var hello = &pb.Frame{Kind: pb.Frame_HELLO, Release: string(release.Own)}

func TestSilentPeerBreaksTheLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, peer := rawPeer(t)
		go func() { _, _ = io.Copy(io.Discard, peer) }()
		must(peer.Write(encode(hello)))
		_, ended := begin(t, l, "anyone", &pb.Ping{})
		if err := next(t, ended); !errors.Is(err, ErrBroken) || !strings.Contains(err.Error(), "silent for 10s") {
			t.Errorf("error = %v", err)
		}
		if l.Silence() != timing.DefaultLink || l.system.Of(l.PID("anyone")) != nil {
			t.Errorf("it broke after %v, or is still listed", l.Silence())
		}
	})
}

func TestSendersWaitForAPeerThatDoesNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, peer := rawPeer(t)
		go func() { // It is heard, so only the writer can find it out.
			for _, err := peer.Write(encode(hello)); err == nil; _, err = peer.Write(encode(&pb.Frame{})) {
				<-time.After(time.Second)
			}
		}()
		synctest.Wait()
		message := &pb.Value{Data: make([]byte, 1<<20)}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for queued := 0; ; queued += len(message.Data) {
			if _, err := l.Start(ctx, "anyone", message, func(proto.Message, error) {}); errors.Is(err, context.DeadlineExceeded) {
				break
			} else if err != nil || queued > outboxSize {
				t.Fatalf("after %d bytes: %v", queued, err)
			}
		}
		ctx, cancel = context.WithTimeout(t.Context(), 2*timing.DefaultLink)
		defer cancel()
		if _, err := l.Ask(ctx, "anyone", message); !errors.Is(err, ErrBroken) {
			t.Errorf("a patient sender got %v", err)
		}
		l.Close()
		<-time.After(time.Second) // For the peer's last pause.
	})
}

func TestWhatANewerPeerSendsIsPassedOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := overPipe(t)
		p.out.putNow(&pb.Frame{Kind: 99, Target: "echo"})
		for _, frame := range []*pb.Frame{{Type: "muster.v1.NotYetInvented"}, {Type: "muster.v1.Value", Payload: []byte{0xff}}} {
			call, ended := begin(t, p.Link, "mute", &pb.Ping{})
			frame.Kind, frame.Target, frame.SenderCall = pb.Frame_MESSAGE, "echo", call.number
			p.out.putNow(frame)
			if err := next(t, ended); !errors.Is(err, ErrNoActor) {
				t.Errorf("a call with %v: %v", frame, err)
			}
		}
		wantEcho(t, p.Link)
	})
}

func TestReplyOfAnUnknownTypeFailsItsCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, peer := rawPeer(t)
		call, ended := begin(t, l, "anyone", &pb.Ping{})
		must(peer.Write(encode(hello, &pb.Frame{Kind: pb.Frame_MESSAGE, TargetCall: call.number, Type: "muster.v1.NotYetInvented"})))
		if err := next(t, ended); err == nil || !strings.Contains(err.Error(), "NotYetInvented") || l.Context().Err() != nil {
			t.Errorf("error = %v; the link's state: %v", err, context.Cause(l.Context()))
		}
	})
}

func TestMalformedStreamBreaksTheLink(t *testing.T) {
	for says, stream := range map[string][]byte{
		"did not say hello":  encode(&pb.Frame{Kind: pb.Frame_MESSAGE}),
		"exceeded":           append(encode(hello), 0xff, 0xff, 0xff, 0x7f), // The length of a 256 MiB frame.
		"wire-format":        append(encode(hello), 1, 0xff),
		"closed by the peer": append(encode(hello), 9, 8),
	} {
		synctest.Test(t, func(t *testing.T) {
			l, peer := rawPeer(t)
			must(peer.Write(stream))
			synctest.Wait()
			peer.Close()
			<-l.Context().Done()
			if err := context.Cause(l.Context()); !errors.Is(err, ErrBroken) || !strings.Contains(err.Error(), says) {
				t.Errorf("the link broke with %v, want %q", err, says)
			}
		})
	}
}
