package express

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// head does what a request's key says.
type head struct {
	pb.UnimplementedHeadServer
	release chan struct{}
}

func (h head) AwaitGroup(ctx context.Context, ref *pb.Ref) (*pb.GroupStatus, error) {
	switch ref.Key {
	case "missing":
		return nil, status.Error(codes.NotFound, "no such group")
	case "unknown fields":
		return &pb.GroupStatus{Reason: string(ref.ProtoReflect().GetUnknown())}, nil
	case "huge":
		return &pb.GroupStatus{Reason: strings.Repeat("x", link.MaxMessage)}, nil
	case "deadline":
		deadline, _ := ctx.Deadline()
		return &pb.GroupStatus{Reason: time.Until(deadline).String()}, nil
	case "wait":
		select {
		case <-h.release:
		case <-ctx.Done():
		}
	}
	return &pb.GroupStatus{Reason: ref.Key}, nil
}

type rig struct {
	*Client
	head
	// far holds the server's end of each link that was dialled.
	far []*link.Link
}

func inRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		near, far := link.NewSystem(zap.NewNop(), timing.DefaultLink), link.NewSystem(zap.NewNop(), timing.DefaultLink)
		r := &rig{head: head{release: make(chan struct{})}}
		stop := Serve(far, &pb.Head_ServiceDesc, r.head, func(ctx context.Context, in any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			if info.FullMethod == pb.Head_RemoveGroup_FullMethodName {
				return nil, status.Error(codes.Aborted, "intercepted")
			}
			return handle(ctx, in)
		})
		r.Client = NewClient(t.Context(), func(context.Context) (*link.Link, error) {
			here, there := net.Pipe()
			r.far = append(r.far, far.Open(there))
			return near.Open(here), nil
		})
		test(t, r)
		near.Close()
		far.Close()
		stop()
	})
}

func (r *rig) await(ctx context.Context, key string) (string, error) {
	reply := &pb.GroupStatus{}
	err := r.Invoke(ctx, pb.Head_AwaitGroup_FullMethodName, &pb.Ref{Key: key}, reply)
	return reply.Reason, err
}

func TestErrorsKeepTheirCodes(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		for _, c := range []struct {
			method, key string
			want        codes.Code
			text        string
		}{
			{pb.Head_AwaitGroup_FullMethodName, "missing", codes.NotFound, "no such group"},
			{pb.Head_RemoveGroup_FullMethodName, "", codes.Aborted, "intercepted"},
			{pb.Head_WatchGroup_FullMethodName, "", codes.Unimplemented, "WatchGroup"},
		} {
			if err := r.Invoke(t.Context(), c.method, &pb.Ref{Key: c.key}, &pb.GroupStatus{}); status.Code(err) != c.want || !strings.Contains(err.Error(), c.text) {
				t.Errorf("%s of %q: %v", c.method, c.key, err)
			}
		}
	})
}

func TestFieldsOfANewerReleaseAreDropped(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		request, reply := &pb.Ref{Key: "unknown fields"}, &pb.GroupStatus{}
		request.ProtoReflect().SetUnknown([]byte{0x78, 1}) // Field 15.
		if err := r.Invoke(t.Context(), pb.Head_AwaitGroup_FullMethodName, request, reply); err != nil || reply.Reason != "" {
			t.Errorf("the handler was given %q, %v", reply.Reason, err)
		}
	})
}

func TestWhatDoesNotFitAFrameIsRefusedAndTheLinkStands(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		for _, key := range []string{"huge", strings.Repeat("x", link.MaxMessage+2<<20)} {
			if _, err := r.await(t.Context(), key); !errors.Is(err, ErrTooLarge) {
				t.Errorf("a key of %d bytes gave %v", len(key), err)
			}
		}
		if _, err := r.await(t.Context(), "small"); err != nil || len(r.far) != 1 {
			t.Errorf("got %v after %d dials", err, len(r.far))
		}
	})
}

func TestCallsThatWaitHoldUpNoOtherAndShareOneLink(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		const waiting = 2 * maxIdle
		results := make(chan string, waiting)
		for range waiting {
			go func() {
				reply, _ := r.await(t.Context(), "wait")
				results <- reply
			}()
		}
		synctest.Wait()
		if reply, err := r.await(t.Context(), "quick"); reply != "quick" || len(results) > 0 {
			t.Errorf("got %q, %v, and %d others", reply, err, len(results))
		}
		close(r.release)
		for range waiting {
			if reply := <-results; reply != "wait" {
				t.Fatalf("got %q", reply)
			}
		}
		if len(r.far) != 1 {
			t.Errorf("it dialled %d times", len(r.far))
		}
	})
}

func TestTheServerKnowsTheDeadlineAndACancelledCallEnds(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		if left, err := r.await(ctx, "deadline"); left != "1m0s" {
			t.Errorf("the server had %q left: %v", left, err)
		}
		time.AfterFunc(time.Second, cancel)
		if _, err := r.await(ctx, "wait"); status.Code(err) != codes.Canceled {
			t.Errorf("got %v", err)
		}
	})
}

func TestABrokenLinkIsUnavailableAndTheNextCallDials(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		go func() {
			synctest.Wait()
			r.far[0].Close()
		}()
		if _, err := r.await(t.Context(), "wait"); status.Code(err) != codes.Unavailable {
			t.Errorf("got %v", err)
		}
		if reply, err := r.await(t.Context(), "again"); reply != "again" {
			t.Errorf("got %q, %v", reply, err)
		}
	})
}
