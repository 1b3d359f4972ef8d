// Package rails stripes transfers over the connections of one link, and carries
// them through the failure of any. It knows devices only as a [Conn].
//
// Each rail has a goroutine, which alone touches its connection. It takes a batch
// of the transfer whose turn it is whenever it has room, so faster rails carry
// more. When anything fails it destroys the connection, so that nothing more of
// it lands, hands back what was in flight, and connects again.
package rails

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

// A Conn is the asking end of a reliable connection. Its methods are those of
// [verbs.QP] and [verbs.CQ], and only one goroutine calls them.
type Conn interface {
	fmt.Stringer
	Lane() Lane
	Post(id uint64, chain []verbs.Request) error
	// PostLoopback posts to a connection from the local NIC to itself, which shares the completion queue.
	PostLoopback(id uint64, chain []verbs.Request) error
	Arm() error
	Events() <-chan struct{}
	Poll() ([]verbs.Completion, error)
	Close()

	// Redial returns a new connection between the same ports that is proven to
	// work. It is called on the last one that did, after Close.
	Redial(ctx context.Context) (Conn, error)
	// Fence has the peer destroy its end, so that packets which are still on their
	// way land nowhere. It is called after Close, from any goroutine.
	Fence(ctx context.Context) error
}

// A Set is the rails of a link. It is safe for concurrent use.
type Set struct {
	// timeout is how long transfers wait while no rail works.
	timeout time.Duration
	note    func(string)
	stop    context.CancelFunc
	running sync.WaitGroup
	rails   []*rail

	mu sync.Mutex
	// queue holds the transfers that have batches to give out. They take turns,
	// so a small one does not wait for a large one.
	queue []*transfer
	turn  int
	// progress is when a batch last arrived.
	progress time.Time
}

// Start takes over connections that work. Note is told when a rail fails and when it is back.
func Start(conns []Conn, timeout time.Duration, note func(string)) *Set {
	ctx, stop := context.WithCancel(context.Background())
	s := &Set{timeout: timeout, note: note, stop: stop}
	for _, conn := range conns {
		s.rails = append(s.rails, &rail{set: s, kicks: make(chan struct{}, 1), name: conn.String(), up: true})
	}
	for i, r := range s.rails {
		s.running.Go(func() { r.run(ctx, conns[i]) })
	}
	return s
}

// Close destroys the connections. No transfer may be under way.
func (s *Set) Close() {
	s.stop()
	s.running.Wait()
}

// grace is how long a transfer that ends early lets its batches drain. After
// that their connections are destroyed, which costs the others a reconnection.
const grace = 50 * time.Millisecond

// Move carries out a transfer. However it ends, no request of it is under way
// here when it returns. A write that succeeds can no longer land at the peer either.
func (s *Set) Move(ctx context.Context, op verbs.Op, segments []Segment) error {
	t := &transfer{op: op, segments: segments, settled: make(chan struct{})}
	s.mu.Lock()
	s.enqueue(t, span{to: cursor{segment: len(segments)}})
	s.mu.Unlock()

	timer := time.NewTimer(s.timeout)
	defer timer.Stop()
	if err := s.await(ctx, t, timer); err != nil {
		s.mu.Lock()
		s.fail(t, err)
		s.mu.Unlock()
		timer.Reset(grace)
		select {
		case <-t.settled:
		case <-timer.C:
			t.evicted.Store(true)
			s.kickAll()
			<-t.settled
		}
	}
	if t.err != nil {
		return t.err
	}
	for _, conn := range t.unfenced {
		if err := conn.Fence(ctx); err != nil {
			return fmt.Errorf("close the peer's end of rail %s: %w", conn, err)
		}
	}
	return nil
}

// await returns nil once t has settled, or why it should wait no longer.
func (s *Set) await(ctx context.Context, t *transfer, timer *time.Timer) error {
	for {
		select {
		case <-t.settled:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-timer.C:
			left, err := s.patience()
			if err != nil {
				return err
			}
			timer.Reset(left)
		}
	}
}

// patience returns how much longer a transfer that has waited for the time-out
// should go on, or else what is wrong with each rail.
func (s *Set) patience() (time.Duration, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if left := s.timeout - time.Since(s.progress); left > 0 {
		return left, nil
	}
	var causes []string
	for _, r := range s.rails {
		cause := "no completion"
		if r.failure != nil {
			cause = r.failure.Error()
		}
		if r.refusal != nil {
			cause += ", and then: " + r.refusal.Error()
		}
		if cause = r.name + ": " + cause; !slices.Contains(causes, cause) { // Rails may share a route.
			causes = append(causes, cause)
		}
	}
	return 0, fmt.Errorf("%w: no rdma rail has worked for %s: %s", transport.ErrPeerLost, s.timeout, strings.Join(causes, "; "))
}

func (s *Set) kickAll() {
	for _, r := range s.rails {
		r.kick()
	}
}
