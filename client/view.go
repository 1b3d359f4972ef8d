package client

import (
	"context"
	"iter"
	"sync"

	"google.golang.org/grpc"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

// view is the latest word on one group, shared by all in the client that wait
// on it or call its actors. While no head answers, it keeps what it last heard.
type view struct {
	client *Client
	id     string
	stop   context.CancelFunc
	users  int // Guarded by client.mu.

	mu      sync.Mutex
	status  *pb.GroupStatus
	err     error // Why there will be no more.
	changed chan struct{}
	// spawns holds the live actors that the client has handles to, by role id. Each entry is a user.
	spawns map[string]Actors
}

type watchMethod func(pb.HeadClient, context.Context, *pb.Ref, ...grpc.CallOption) (grpc.ServerStreamingClient[pb.GroupStatus], error)

// lookUp returns the present status of the group or job with an id or name.
func (c *Client) lookUp(ctx context.Context, watch watchMethod, key string) (status *pb.GroupStatus, err error) {
	err = c.heads.request(ctx, func(ctx context.Context, to *leader) error {
		stream, err := watch(pb.NewHeadClient(to), ctx, &pb.Ref{Key: key, Namespace: c.namespace})
		if err == nil {
			status, err = stream.Recv()
		}
		return err
	})
	return status, err
}

// follow returns a view that shows all that was committed before the call. Release it.
func (c *Client) follow(ctx context.Context, id string) (*view, error) {
	status, err := c.lookUp(ctx, pb.HeadClient.WatchGroup, id)
	if err != nil {
		return nil, err
	}
	return c.followFrom(status)
}

// followFrom returns a view that shows at least this status. Release it.
func (c *Client) followFrom(status *pb.GroupStatus) (*view, error) {
	id := status.Group.Id
	c.mu.Lock()
	if c.life.Err() != nil {
		c.mu.Unlock()
		return nil, ErrClosed
	}
	v := c.views[id]
	if v == nil {
		life, stop := context.WithCancel(c.life)
		v = &view{client: c, id: id, stop: stop, status: status, changed: make(chan struct{}), spawns: map[string]Actors{}}
		c.views[id] = v
		c.running.Go(func() { v.run(life) })
	}
	v.users++
	c.mu.Unlock()
	v.update(func() {
		// A reason changes without an entry, so at the same index the stream may know better.
		if status.Index > v.status.Index {
			v.status = status
		}
	})
	return v, nil
}

func (v *view) retain() {
	v.client.mu.Lock()
	defer v.client.mu.Unlock()
	v.users++
}

func (v *view) release() {
	v.client.mu.Lock()
	defer v.client.mu.Unlock()
	if v.users--; v.users == 0 {
		delete(v.client.views, v.id)
		v.stop()
	}
}

func (v *view) run(ctx context.Context) {
	err := v.client.heads.do(ctx, func(ctx context.Context, to *leader) error {
		stream, err := pb.NewHeadClient(to).WatchGroup(ctx, &pb.Ref{Key: v.id})
		for err == nil {
			var status *pb.GroupStatus
			if status, err = stream.Recv(); err == nil {
				v.update(func() {
					if status.Index >= v.status.Index {
						v.status = status
					}
				})
			}
		}
		return err
	})
	v.update(func() { v.err = err })
}

// update edits the view, and tells all who depend on it.
func (v *view) update(edit func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	edit()
	close(v.changed)
	v.changed = make(chan struct{})
	v.reviewSpawns()
}

// latest returns the status, a channel that is closed when there is another, and why there will be none.
func (v *view) latest() (*pb.GroupStatus, <-chan struct{}, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.status, v.changed, v.err
}

// A condition looks at a status. It is met, or fails, or says why it waits.
type condition func(*pb.GroupStatus) (met bool, reason string, err error)

// await waits for a condition. If ctx ends first, the error is a *waitError.
func (v *view) await(ctx context.Context, check condition) error {
	explain := explainer{voice: v.client.voice}
	defer explain.stop()
	for {
		status, changed, last := v.latest()
		met, reason, err := check(status)
		if met || err != nil {
			return err
		} else if last != nil {
			return last
		}
		explain.because(reason)
		select {
		case <-changed:
		case <-ctx.Done():
			return &waitError{reason, context.Cause(ctx)}
		}
	}
}

// waitError is the end of a context, with what was being waited for.
type waitError struct {
	reason string
	cause  error
}

func (e *waitError) Error() string {
	if e.reason == "" {
		return e.cause.Error()
	}
	return e.reason + " (" + e.cause.Error() + ")"
}

func (e *waitError) Unwrap() error { return e.cause }

// await waits for a condition on the group with this id.
func (c *Client) await(ctx context.Context, id string, check condition) error {
	v, err := c.follow(ctx, id)
	if err != nil {
		return err
	}
	defer v.release()
	return v.await(ctx, check)
}

// watch yields what describe makes of a group's statuses, up to that of its removal.
func watch[T any](ctx context.Context, c *Client, id string, describe func(*pb.GroupStatus) T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var seen *pb.GroupStatus
		err := c.await(ctx, id, func(status *pb.GroupStatus) (bool, string, error) {
			if status == seen || unexplained(status) {
				return false, "", nil
			}
			seen = status
			return !yield(describe(status), nil) || removed(status), "", nil
		})
		if err != nil {
			yield(*new(T), err)
		}
	}
}

// first returns what a watch yields first.
func first[T any](watch iter.Seq2[T, error]) (value T, err error) {
	for value, err = range watch {
		break
	}
	return value, err
}

func removed(status *pb.GroupStatus) bool { return status.Group.State == pb.Group_REMOVED }

// unexplained reports a waiting group that the leader is just about to place, or to give a reason for.
func unexplained(status *pb.GroupStatus) bool {
	return !removed(status) && status.Reason == "" && !complete(status)
}

func complete(status *pb.GroupStatus) bool { return ledger.Complete(status.Group) }
