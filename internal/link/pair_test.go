package link

import (
	"net"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newSystem(t testing.TB) *System {
	s := NewSystem(zap.NewNop(), timing.DefaultLink)
	t.Cleanup(s.Close)
	return s
}

// pair is a link from near to far. On far, "echo" answers each Value and Ping with itself, and "mute" answers nothing.
type pair struct {
	*Link
	near, far *System
}

func newPair(t testing.TB, nearEnd, farEnd net.Conn) pair {
	p := pair{near: newSystem(t), far: newSystem(t)}
	spawn(p.far, "mute", func(actor.Context) {})
	spawn(p.far, "echo", func(ctx actor.Context) {
		switch m := ctx.Message().(type) {
		case *pb.Value, *pb.Ping:
			ctx.Respond(m)
		}
	})
	p.far.Open(farEnd)
	p.Link = p.near.Open(nearEnd)
	return p
}

// overPipe suits a synctest bubble, where the clock moves only when all else waits.
func overPipe(t *testing.T) pair {
	nearEnd, farEnd := net.Pipe()
	t.Cleanup(func() { <-time.After(time.Second) }) // The bubble must outlast protoactor's dead-letter timer.
	return newPair(t, nearEnd, farEnd)
}

func overTCP(t *testing.T) pair {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return newPair(t, must(net.Dial("tcp", listener.Addr().String())), must(listener.Accept()))
}

func spawn(s *System, id string, receive actor.ReceiveFunc) *actor.PID {
	return must(s.Root.SpawnNamed(actor.PropsFromFunc(receive), id))
}

// collect spawns an actor that passes on the messages of one type.
func collect[T any](s *System, id string, started func(actor.Context)) <-chan T {
	inbox := make(chan T, 1000)
	spawn(s, id, func(ctx actor.Context) {
		switch m := ctx.Message().(type) {
		case *actor.Started:
			if started != nil {
				started(ctx)
			}
		case T:
			inbox <- m
		}
	})
	return inbox
}

func next[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(3 * timing.DefaultLink):
		t.Fatalf("no %T came", value)
	}
	return value
}

// begin starts a call, and returns where its error will come.
func begin(t *testing.T, l *Link, target string, request proto.Message) (*Call, <-chan error) {
	ended := make(chan error, 2) // Room for a second, which must not come.
	return must(l.Start(t.Context(), target, request, func(_ proto.Message, err error) { ended <- err })), ended
}

func wantEcho(t *testing.T, l *Link) {
	t.Helper()
	request := &pb.Value{Type: "hello"}
	if reply, err := l.Ask(t.Context(), "echo", request); err != nil || !proto.Equal(reply, request) {
		t.Fatalf("echo answered %v, %v", reply, err)
	}
}
