package rails

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

// The pauses between attempts to reconnect.
const (
	firstPause = 50 * time.Millisecond
	lastPause  = 5 * time.Second
)

// A rail is one connection after another between the same two ports.
type rail struct {
	set   *Set
	kicks chan struct{}

	// The set's lock guards the rest.
	name   string
	up     bool
	flying int
	// yielded says that it left work for a rail with less, and must be kicked when that has caught up.
	yielded bool
	// failure is why it last broke, and refusal why it last failed to reconnect. Progress clears both.
	failure, refusal error
}

func (r *rail) kick() {
	select {
	case r.kicks <- struct{}{}:
	default:
	}
}

func (r *rail) run(ctx context.Context, conn Conn) {
	for {
		f := newFlight(r, conn)
		err := f.fly(ctx)
		conn.Close()
		if ctx.Err() != nil {
			return
		}
		broken := r.ground(f, err)
		if broken {
			r.set.note(fmt.Sprintf("rdma rail %s failed: %v; any others carry its share while it reconnects", conn, err))
		}
		if conn = r.reconnect(ctx, conn); conn == nil {
			return
		}
		if broken {
			r.set.note(fmt.Sprintf("rdma rail %s is back", conn))
		}
	}
}

// ground hands back the batches of a destroyed connection. It reports whether
// the rail was at fault, rather than a transfer.
func (r *rail) ground(f *flight, err error) (broken bool) {
	s := r.set
	s.mu.Lock()
	defer s.mu.Unlock()
	r.up, r.yielded = false, false
	if refused, ok := errors.AsType[*refusedError](err); ok {
		s.fail(refused.transfer, fmt.Errorf("rdma rail %s: %w", r.name, refused.err))
	} else if broken = !errors.Is(err, errEvicted); broken {
		r.failure, r.refusal = err, nil
	}
	for i := range f.batches {
		if b := &f.batches[i]; b.transfer != nil {
			s.lost(r, b, f.conn)
		}
	}
	s.kickYielded()
	return broken
}

// reconnect returns nil only when ctx ends.
func (r *rail) reconnect(ctx context.Context, old Conn) Conn {
	s := r.set
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		conn, err := old.Redial(ctx)
		s.mu.Lock()
		if r.refusal, r.up = err, err == nil; r.up {
			r.name = conn.String()
			s.mu.Unlock()
			return conn
		}
		if len(s.queue) > 0 && s.lightest() < 0 { // Transfers wait, and not for long.
			pause = min(pause, s.timeout/8)
		}
		s.mu.Unlock()
		// A kick cuts the pause short, but a stream of new transfers must not make this spin.
		least, rest := time.After(min(pause, firstPause)), time.After(pause)
		select {
		case <-least:
		case <-ctx.Done():
			return nil
		}
		select {
		case <-r.kicks:
		case <-rest:
		case <-ctx.Done():
			return nil
		}
	}
}

var errEvicted = errors.New("a transfer that ended still had requests in flight")

// A refusedError is a failure that a transfer's own request caused, and would cause again.
type refusedError struct {
	transfer *transfer
	err      error
}

func (e *refusedError) Error() string { return e.err.Error() }

// blame returns the error for a failed request of t.
func blame(t *transfer, c verbs.Completion) error {
	switch c.Status {
	case verbs.RemoteAccess:
		return &refusedError{t, fmt.Errorf("%w: the region is no longer registered: %w", transport.ErrStale, c.Status)}
	case verbs.LocalProtection, verbs.RemoteOperation:
		return &refusedError{t, fmt.Errorf("%w, vendor code %#x: register memory again after it was remapped; for GPU memory, check ACS and the IOMMU, or set StageGPU", c.Status, c.Vendor)}
	case verbs.LocalLength, verbs.RemoteInvalid:
		return &refusedError{t, fmt.Errorf("%w, vendor code %#x", c.Status, c.Vendor)}
	}
	return c.Status
}
