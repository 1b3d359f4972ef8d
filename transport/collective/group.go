package collective

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/seal"
)

// A group is one rank's part of a [transport.Group].
type group struct {
	seal.Mark
	endpoint   transport.Endpoint
	rank, size int
	timeout    time.Duration
	backend    string
	staging    *staging
	// afterClose frees what Join made for the group.
	afterClose func()

	turn      chan struct{}   // Held by the call under way.
	life      context.Context // Its cause is why the group ended.
	end       context.CancelCauseFunc
	running   sync.WaitGroup
	closeOnce sync.Once
	tellOnce  sync.Once
	// probes and leaves are what passOn has yet to handle.
	probes chan probe
	leaves chan struct{}

	mu        sync.Mutex
	addresses []transport.Address // By rank. They do not change once they are set.
	peers     map[int]*peer
	links     int           // Those that have yet to close.
	told      chan struct{} // Closed when the group has ended, and no link is left.
	progress  progress
	probed    map[int]uint64 // The last probe of each origin that was passed on.
	current   *call
	left      *datapb.GroupLeave   // Of the ranks that have left, one that finished the fewest collectives.
	postponed *transport.RankError // It ends the group once the current call is over.
	farewell  *datapb.GroupNotice  // The last notice on each link, once the group has ended.
}

// progress counts a rank's calls.
type progress struct {
	calls       uint64 // Begun, of any kind.
	collectives uint64 // Begun.
	finished    uint64 // Collectives.
}

func newGroup(endpoint transport.Endpoint, roster Roster) (*group, error) {
	staging, err := newStaging(endpoint)
	if err != nil {
		return nil, err
	}
	g := &group{
		endpoint: endpoint, rank: roster.Rank, size: roster.Size, timeout: roster.Timeout, staging: staging, afterClose: func() {},
		turn: make(chan struct{}, 1), probes: make(chan probe, maxProbes), leaves: make(chan struct{}, 1),
		peers: map[int]*peer{}, probed: map[int]uint64{}, told: make(chan struct{}),
	}
	g.life, g.end = context.WithCancelCause(context.Background())
	g.running.Go(g.passOn)
	return g, nil
}

func (g *group) Backend() string { return g.backend }

func (g *group) Rank() int { return g.rank }

func (g *group) Size() int { return g.size }

func (g *group) Done() <-chan struct{} { return g.life.Done() }

func (g *group) Err() error { return context.Cause(g.life) }

func (g *group) Abort(cause error) {
	if cause == nil {
		g.fail(g.blame(g.rank, transport.ErrAborted))
	} else {
		g.fail(g.blame(g.rank, fmt.Errorf("%w: %w", transport.ErrAborted, cause)))
	}
}

func (g *group) Close() error {
	g.closeOnce.Do(func() {
		g.mu.Lock()
		if g.postponed != nil {
			g.failLocked(g.postponed)
		}
		g.endLocked(g.blameLocked(g.rank, fmt.Errorf("the group is %w", transport.ErrClosed)),
			&datapb.GroupNotice{Leave: &datapb.GroupLeave{Rank: int32(g.rank), Finished: g.progress.finished}})
		g.mu.Unlock()

		g.turn <- struct{}{}
		g.running.Wait()
		g.endpoint.Close()
		g.staging.free()
		g.afterClose()
		<-g.turn
	})
	return nil
}

// run makes a call, whose arguments were bad if refusal is set. Any error ends the group.
func (g *group) run(ctx context.Context, c *call, refusal error, work func(context.Context) error) error {
	if g.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, g.timeout)
		defer cancel()
	}
	err := cmp.Or(refusal, ctx.Err())
	if err == nil {
		select {
		case g.turn <- struct{}{}:
			defer func() { <-g.turn }()
			err = g.attempt(ctx, c, work)
		case <-ctx.Done():
			err = fmt.Errorf("an earlier call is still under way: %w", ctx.Err())
		}
	}
	if err == nil {
		return nil
	}
	cause, blamed := errors.AsType[*transport.RankError](err)
	if !blamed {
		if why := context.Cause(ctx); why != nil && !errors.Is(err, why) {
			err = fmt.Errorf("%w (%w)", err, why)
		}
		cause = g.blame(g.rank, fmt.Errorf("%w in %s: %w", transport.ErrAborted, c.operation, err))
	}
	g.fail(cause)
	g.awaitTold()
	return g.Err()
}

func (g *group) attempt(ctx context.Context, c *call, work func(context.Context) error) (err error) {
	ctx, c.cancel = context.WithCancel(ctx)
	defer c.cancel()
	if err := g.begin(c); err != nil {
		return err
	}
	defer func() { g.finish(c, err) }()
	if err := g.staging.admit(ctx, c.tensors); err != nil {
		return err
	}
	return work(ctx)
}

func (g *group) begin(c *call) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.life.Err() != nil {
		return g.Err()
	}
	g.current = c
	g.progress.calls++
	for _, m := range c.sends {
		g.peerLocked(m.Rank).sends++
	}
	for _, m := range c.receives {
		g.peerLocked(m.Rank).receives++
	}
	if c.collective {
		g.progress.collectives++
		g.checkLeftLocked()
	}
	return g.Err()
}

func (g *group) finish(c *call, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.current = nil
	if c.collective && err == nil {
		g.progress.finished++
	}
	if g.postponed != nil {
		g.failLocked(g.postponed)
	}
}
