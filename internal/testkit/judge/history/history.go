// Package history records what concurrent clients ask of a cluster and are told, and has
// porcupine check that one copy of the ledger could have told them so. It is for tests alone.
//
// A request whose outcome is unknown, as after a time-out, stays open for ever: it may take
// effect at any later time, or never.
//
// The names that are recorded must be used through one [History] only, in one namespace,
// and its jobs must run until they are stopped.
package history

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
)

// A History is a record of operations. The zero value is empty, and any goroutine may add to it.
// Each method returns what the client did, so its errors are to be expected under faults.
type History struct {
	mu         sync.Mutex
	origin     time.Time
	operations []operation
}

// never is when an operation with an unknown outcome returns.
const never = math.MaxInt64

func (h *History) now() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.origin.IsZero() {
		h.origin = time.Now()
	}
	return time.Since(h.origin)
}

func (h *History) begin(kind kind, name string) operation {
	return operation{kind: kind, name: name, call: h.now()}
}

// end records an operation by its error. A read that failed says nothing, and nor does a request that was never valid.
func (h *History) end(op operation, err error) {
	op.done = h.now()
	reads := op.kind == find || op.kind == inspect
	switch {
	case err == nil:
	case op.kind == create && errors.Is(err, client.ErrExists), reads && errors.Is(err, client.ErrNotFound):
		op.refused = true
	case reads, errors.Is(err, placement.ErrInvalid):
		return
	default:
		op.done = never
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.operations = append(h.operations, op)
}

// Acknowledged counts the creations and removals that the cluster has said were done.
func (h *History) Acknowledged() (n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, op := range h.operations {
		if (op.kind == create || op.kind == remove) && op.done != never && !op.refused {
			n++
		}
	}
	return n
}

// Create queues a detached group, which must have a name.
func (h *History) Create(ctx context.Context, c *client.Client, request placement.Request) (*client.Group, error) {
	op := h.begin(create, "group "+request.Name)
	group, err := c.Create(ctx, request, client.Detached())
	if err == nil {
		op.id = group.ID()
	}
	h.end(op, err)
	return group, err
}

// Group looks a group up by its name, and then reads its state.
func (h *History) Group(ctx context.Context, c *client.Client, name string) (*client.Group, client.GroupInfo, error) {
	return lookUp(ctx, h, "group "+name, func() (*client.Group, error) { return c.Group(ctx, name) },
		func(info client.GroupInfo) bool { return info.State != client.GroupRemoved })
}

// Release removes a group that was created or found under name.
func (h *History) Release(ctx context.Context, name string, group *client.Group) error {
	return h.remove("group "+name, group.ID(), func() error { return group.Release(ctx) })
}

// Submit queues a job, which must have a name.
func (h *History) Submit(ctx context.Context, c *client.Client, spec job.Spec) (*client.Job, error) {
	op := h.begin(create, "job "+spec.Name)
	submitted, err := c.Submit(ctx, spec)
	if err == nil {
		op.id = submitted.ID()
	}
	h.end(op, err)
	return submitted, err
}

// Job looks a job up by its name, and then reads its state.
func (h *History) Job(ctx context.Context, c *client.Client, name string) (*client.Job, client.JobInfo, error) {
	return lookUp(ctx, h, "job "+name, func() (*client.Job, error) { return c.Job(ctx, name) },
		func(info client.JobInfo) bool { return info.Ended.IsZero() })
}

// Stop stops a job, and waits until it has ended.
func (h *History) Stop(ctx context.Context, j *client.Job) error {
	return h.remove("job "+j.Name(), j.ID(), func() error { return j.Stop(ctx) })
}

func (h *History) remove(name, id string, do func() error) error {
	op := h.begin(remove, name)
	op.id = id
	err := do()
	h.end(op, err)
	return err
}

type handle[Info any] interface {
	ID() string
	Info(context.Context) (Info, error)
}

func lookUp[Info any, H handle[Info]](ctx context.Context, h *History, name string, byName func() (H, error), live func(Info) bool) (found H, info Info, err error) {
	op := h.begin(find, name)
	if found, err = byName(); err == nil {
		op.id = found.ID()
	}
	if h.end(op, err); err != nil {
		return found, info, err
	}
	op = h.begin(inspect, name)
	info, err = found.Info(ctx)
	op.id, op.refused = found.ID(), !live(info)
	h.end(op, err)
	return found, info, err
}
