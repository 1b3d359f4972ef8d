package link

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb"
)

func TestPipelinedCallsGetTheirOwnRepliesInOrder(t *testing.T) {
	p := overTCP(t)
	const calls = 500
	var callers sync.WaitGroup
	for caller := range 4 {
		callers.Go(func() {
			request := func(i int) *pb.Value { return &pb.Value{Type: strconv.Itoa(caller*calls + i)} }
			replies := make(chan proto.Message, calls)
			for i := range calls {
				must(p.Start(t.Context(), "echo", request(i), func(reply proto.Message, _ error) { replies <- reply }))
			}
			for i := range calls {
				if reply := <-replies; !proto.Equal(reply, request(i)) {
					t.Errorf("%v was answered with %v", request(i), reply)
					return
				}
			}
		})
	}
	callers.Wait()
}

func TestCallEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := overPipe(t)
		heard := collect[*pb.Value](p.far, "listener", nil)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for _, when := range []string{"while it waits", "before it starts"} {
			if _, err := p.Ask(ctx, "listener", &pb.Value{Type: when}); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("a context that ends %s: %v", when, err)
			}
		}
		wantEcho(t, p.Link)
		if synctest.Wait(); len(heard) != 1 || len(p.calls) != 0 {
			t.Errorf("%d requests were sent, want only the first; %d calls are remembered", len(heard), len(p.calls))
		}
	})
}

func TestCancelReachesTheActorUnderTheCallsSender(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := overPipe(t)
		var caller *actor.PID
		spawn(p.far, "patient", func(ctx actor.Context) {
			switch ctx.Message().(type) {
			case *pb.Call:
				caller = ctx.Sender()
			case *pb.Cancel:
				if ctx.Sender().Equal(caller) {
					ctx.Respond(&pb.Reply{})
					ctx.Respond(&pb.Reply{})
				}
			}
		})
		call, ended := begin(t, p.Link, "patient", &pb.Call{})
		call.Cancel()
		if err := next(t, ended); err != nil {
			t.Errorf("the call ended with %v, want its reply", err)
		}
		call.Abandon(context.Canceled)
		if synctest.Wait(); len(ended) > 0 {
			t.Error("the call ended twice")
		}
	})
}

func TestUnknownActorFailsTheCallAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := overPipe(t)
		p.near.Root.Send(p.PID("nobody"), &pb.Ping{})
		_, ended := begin(t, p.Link, "nobody", &pb.Ping{})
		if err := next(t, ended); !errors.Is(err, ErrNoActor) {
			t.Errorf("error = %v", err)
		}
		wantEcho(t, p.Link)
	})
}

func TestPeerCannotStopAnActor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := overPipe(t)
		p.near.Root.Stop(p.PID("echo"))
		p.near.Root.Poison(p.PID("echo"))
		wantEcho(t, p.Link)
	})
}

func TestCallsFailOnceTheLinkHasEnded(t *testing.T) {
	for name, end := range map[string]func(pair){
		"link closed":   func(p pair) { p.Close() },
		"system closed": func(p pair) { p.near.Close() },
		"peer closed":   func(p pair) { p.far.Close() },
	} {
		synctest.Test(t, func(t *testing.T) {
			p := overPipe(t)
			_, ended := begin(t, p.Link, "mute", &pb.Ping{})
			end(p)
			waiting := next(t, ended)
			if _, later := p.Ask(t.Context(), "echo", &pb.Ping{}); !errors.Is(waiting, ErrBroken) || !errors.Is(later, ErrBroken) {
				t.Errorf("%s: a waiting call got %v, and a later one %v", name, waiting, later)
			}
		})
	}
}

func TestLinkOfAClosedSystemStartsBroken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSystem(t)
		s.Close()
		conn, _ := net.Pipe()
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if _, err := s.Open(conn).Ask(ctx, "echo", &pb.Ping{}); !errors.Is(err, ErrBroken) {
			t.Errorf("error = %v", err)
		}
	})
}
