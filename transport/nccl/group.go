package nccl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/seal"
	"github.com/muster/muster/transport/nccl/internal/library"
)

const (
	// headStart is how long the news of an abort travels before NCCL is told. An aborted
	// kernel stops waiting but goes on signalling, so its peers may finish with wrong bytes.
	headStart = 100 * time.Millisecond
	// inquest is how long the host group has to name the rank behind a network error of NCCL's.
	inquest = 2 * time.Second
)

// A group is a communicator, and the host group that watches over it.
type group struct {
	seal.Mark
	rank, size int
	comm       *communicator
	// host is nil in a group that another framework made.
	host    transport.Group
	checked bool
	// sent and received are nil outside a worker.
	sent, received *meter.Counter

	turn     chan struct{} // Held for each call.
	inFlight atomic.Pointer[flight]

	life    context.Context // Its cause is why the group has ended.
	kill    context.CancelCauseFunc
	watched chan struct{}
	closing sync.Once
}

// errLeft is the cause of a group that was closed in good order.
var errLeft = fmt.Errorf("the group is %w", transport.ErrClosed)

// newGroup starts a communicator. The group's first call waits until the ranks have met.
func newGroup(comm *communicator, id library.ID, rank, size int, host transport.Group, checked bool) *group {
	g := &group{rank: rank, size: size, comm: comm, host: host, checked: checked, turn: make(chan struct{}, 1), watched: make(chan struct{})}
	g.life, g.kill = context.WithCancelCause(context.Background())
	g.UseMeter(meter.Process.Load())
	comm.start(id, rank, size)
	go g.watch()
	return g
}

func (g *group) Backend() string       { return "nccl" }
func (g *group) Rank() int             { return g.rank }
func (g *group) Size() int             { return g.size }
func (g *group) Done() <-chan struct{} { return g.life.Done() }

func (g *group) Err() error {
	if g.host != nil && g.life.Err() == nil && g.host.Err() != nil {
		return g.adopt(g.host.Err())
	}
	return context.Cause(g.life)
}

func (g *group) Abort(cause error) { _ = g.giveUp(cause) }

// watch waits for the group's end, and then ends the communicator.
func (g *group) watch() {
	defer close(g.watched)
	if g.host != nil {
		select {
		case <-g.host.Done():
			_ = g.adopt(g.host.Err())
		case <-g.life.Done():
		}
	}
	for ; g.life.Err() == nil; timing.Pause(g.life, glance) {
		if err := g.comm.fault(); err != nil {
			_ = g.blame(err)
		}
	}
	if g.inFlight.Load() != nil {
		time.Sleep(headStart)
	}
	last := g.comm.lib.Abort
	if errors.Is(context.Cause(g.life), errLeft) && g.flushed() {
		last = g.comm.lib.Destroy
	}
	g.comm.end(last)
}

func (g *group) flushed() bool {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return g.comm.use(g.comm.lib.State) == nil && g.comm.finalize(ctx) == nil
}

// adopt ends the group with an error of the host group's, or one that all ranks have reached
// by themselves. Like the next three, it returns why the group has ended, which may be older.
func (g *group) adopt(err error) error {
	g.kill(err)
	return context.Cause(g.life)
}

// fail ends the group on every rank, for a fault of this one. The host group has the last word on who was first.
func (g *group) fail(cause error) error {
	var verdict error = &transport.RankError{Rank: g.rank, Err: cmp.Or(cause, transport.ErrAborted)}
	if g.host != nil && g.life.Err() == nil {
		g.host.Abort(cause)
		verdict = cmp.Or(g.host.Err(), verdict)
	}
	return g.adopt(verdict)
}

// giveUp is fail for a context that has ended, or a call of Abort.
func (g *group) giveUp(cause error) error {
	if g.host == nil && cause != nil {
		cause = fmt.Errorf("%w: %w", transport.ErrAborted, cause) // As a host group would.
	}
	return g.fail(cause)
}

// blame ends the group for an error of NCCL's or the driver's.
func (g *group) blame(cause error) error {
	failure, _ := errors.AsType[*library.Error](cause)
	switch {
	case failure == nil:
	case failure.Remote && g.host != nil:
		timing.Pause(g.life, inquest)
	case failure.Remote && g.size == 2:
		return g.adopt(&transport.RankError{Rank: 1 - g.rank, Err: fmt.Errorf("%w: %w", transport.ErrPeerLost, cause)})
	case failure.Remote:
		return g.adopt(&transport.RankError{Rank: -1, Err: fmt.Errorf("%w: %w", transport.ErrPeerLost, cause)})
	case failure.Usage && strings.Contains(failure.Last, "Mismatched NCCL version"):
		cause = fmt.Errorf("%w; %s: %w", ErrVersion, sameLibrary, cause)
	case failure.Usage && strings.Contains(failure.Last, "Duplicate GPU"):
		cause = fmt.Errorf("%w: %w", ErrSharedGPU, cause)
	}
	return g.fail(cause)
}

// run makes one call of the group's. An error from it has ended the group.
func (g *group) run(ctx context.Context, call func() error) error {
	if ctx.Err() != nil {
		return g.giveUp(why(ctx))
	}
	stop := context.AfterFunc(ctx, func() { g.Abort(why(ctx)) })
	var err error
	select {
	case g.turn <- struct{}{}:
		if err = g.Err(); err == nil {
			err = call()
		}
		<-g.turn
	case <-g.life.Done():
		err = g.Err()
	}
	if !stop() && err == nil {
		return g.giveUp(why(ctx))
	}
	return err
}

// why matches both the error and the cause of a context that has ended.
func why(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, ctx.Err()) {
		return fmt.Errorf("%w: %w", ctx.Err(), cause)
	}
	return context.Cause(ctx)
}

// onHost returns the outcome of a call of the host group's. Such calls are given the
// group's life as their context, so that the caller's ends the group in one way only.
func (g *group) onHost(err error) error {
	if err != nil {
		return g.adopt(err)
	}
	return nil
}

// onDevice gives NCCL the calls, does what must go on meanwhile, and waits for both.
// An error from meanwhile has ended the group.
func (g *group) onDevice(calls []library.Call, meanwhile func() error) (err error) {
	if len(calls) == 0 {
		return meanwhile()
	}
	defer func() { g.count(calls, err) }()
	if err := g.comm.ready(g.life); err != nil {
		return g.blame(err)
	}
	flight := &flight{communicator: g.comm}
	defer flight.close()
	g.inFlight.Store(flight)
	defer g.inFlight.Store(nil)
	err = flight.launch(calls)
	if err == nil {
		err = cmp.Or(meanwhile(), flight.land(g.life))
	}
	if err == nil {
		return g.Err()
	}
	err = g.blame(err)
	if stuck := flight.ditch(); stuck != nil {
		return fmt.Errorf("%w; %w", err, stuck)
	}
	return err
}

func nothing() error { return nil }

// Close waits for NCCL only so long: it may in turn wait for ranks that go on, and then frees the rest later.
func (g *group) Close() (err error) {
	g.closing.Do(func() {
		g.leave()
		<-g.watched
		if g.host != nil {
			err = g.host.Close()
		}
		select {
		case <-g.comm.gone:
		case <-time.After(patience):
		}
	})
	return err
}

func (g *group) leave() {
	select {
	case g.turn <- struct{}{}:
	default:
		_ = g.fail(fmt.Errorf("the group was %w during a call", transport.ErrClosed))
		g.turn <- struct{}{}
	}
	defer func() { <-g.turn }()
	if g.host != nil && !g.checked && g.Err() == nil {
		// Nothing else would tell a rank that waits in NCCL that this one has gone.
		alone := time.AfterFunc(patience, func() {
			_ = g.fail(fmt.Errorf("%w: it has %w an unchecked group, and others have not", transport.ErrPeerLost, transport.ErrClosed))
		})
		_ = g.host.Barrier(g.life)
		alone.Stop()
	}
	_ = g.adopt(&transport.RankError{Rank: g.rank, Err: errLeft})
}
