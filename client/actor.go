package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/link/calls"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/release"
	"github.com/muster/muster/internal/timing"
)

// An Actor is a handle to one actor, which it follows through restarts. See [Call].
type Actor struct {
	view *view
	spec *pb.RoleSpec
	rank int
	// turn is held while a call is sent, which keeps calls in order.
	turn  *semaphore.Weighted
	line  atomic.Pointer[line]
	where atomic.Pointer[whereabouts]
}

// line is a link to one generation of an actor.
type line struct {
	*link.Link
	*whereabouts
	name string
	// window mirrors the actor's mailbox, so that one caller waits rather than being refused.
	window *semaphore.Weighted
	// missed means that a notice has been given of its present silence.
	missed atomic.Bool
	// inquestEnds is until when calls that the link has cut short wait for the head to say why. The first of them sets it.
	inquestEnds func() time.Time
}

// whereabouts is what the head says of an actor. Exactly one of reach, reason and err is set.
type whereabouts struct {
	node       string
	generation uint64
	// reach is where it takes calls.
	reach *pb.Reach
	// reason is why it does not take them yet.
	reason string
	// err is why it will not take them again.
	err error
	// lastEnd is what ended it most recently, if anything has.
	lastEnd error
	// vanished means that this was the death of its node.
	vanished bool
}

func newActor(v *view, spec *pb.RoleSpec, rank int) *Actor {
	return &Actor{view: v, spec: spec, rank: rank, turn: semaphore.NewWeighted(1)}
}

// Role returns the kind that the actor was spawned as, which its worker has as its role.
func (a *Actor) Role() string { return a.spec.Name }

// Rank returns the actor's place among those of its Spawn.
func (a *Actor) Rank() int { return a.rank }

// Bundle returns the index of the actor's bundle.
func (a *Actor) Bundle() int { return int(a.spec.Bundles[a.rank]) }

// Node returns the name of the node that the actor last ran on, or "".
func (a *Actor) Node() string { return a.where.Load().node }

// String returns a text such as "decoder rank 1 on node b".
func (a *Actor) String() string { return workerTitle(a.Role(), a.rank, a.Node()) }

func (a *Actor) failure(node string, err error) *ActorError {
	return &ActorError{Role: a.Role(), Rank: a.rank, Node: node, Err: err}
}

// locate reads the actor's state from that of its group. role is nil if the head has forgotten it.
func (a *Actor) locate(status *pb.GroupStatus, role *pb.Role) *whereabouts {
	w := &whereabouts{}
	if before := a.where.Load(); before != nil {
		w.node = before.node
	}
	lost := func(cause error) error { return fmt.Errorf("%w: %w", ErrActorLost, cause) }
	if removed(status) {
		w.err = lost(removedError(status))
		return w
	} else if role == nil || role.Stopping && role.Instances[a.rank].State != pb.Instance_FAILED {
		w.err = lost(errors.New("it was stopped"))
		return w
	}

	instance, bundle := role.Instances[a.rank], status.Group.Bundles[a.Bundle()]
	var worker *pb.Worker
	if len(instance.Workers) > 0 {
		worker = instance.Workers[0]
		w.node, w.generation = worker.Node, instance.Generation
	}
	if instance.Failure != nil {
		w.lastEnd, w.vanished = lost(describeFailure(instance.Failure).cause()), instance.Failure.Exit.GetLost()
	}
	if instance.Eviction != "" {
		w.lastEnd = lost(errors.New("it was stopped: " + instance.Eviction))
	}
	// The ledger leaves an actor on a dead node as it is until its bundle moves.
	onDeadNode := instance.State == pb.Instance_RUNNING && (bundle.Lost || bundle.Generation != worker.GetBundleGeneration())
	if onDeadNode {
		w.lastEnd, w.vanished = lost(errors.New("its node is dead")), true
	}
	switch {
	case ledger.Ended(instance), onDeadNode && a.spec.MaxRestarts == 0:
		w.err = cmp.Or(w.lastEnd, lost(errors.New("it was stopped")))
	case !ledger.Held(bundle) || status.Group.State == pb.Group_PENDING, bundle.Leaving != "" && instance.State != pb.Instance_RUNNING:
		w.reason = cmp.Or(placementWait(status), "waiting for the head to stop it")
	case !onDeadNode && ledger.Ready(instance) && worker.Reach != nil:
		w.reach = worker.Reach
	default:
		w.reason = "waiting for " + workerTitle(a.Role(), a.rank, bundle.Node) + " to start"
	}
	return w
}

// review takes the head's latest word, and hangs up on a generation that is no longer the actor.
func (a *Actor) review(status *pb.GroupStatus, role *pb.Role) {
	where := a.locate(status, role)
	a.where.Store(where)
	if l := a.line.Load(); l != nil && a.outdated(l.generation) {
		if a.hangUp(l); where.vanished {
			l.Close()
		}
	}
}

func (a *Actor) outdated(generation uint64) bool {
	where := a.where.Load()
	return where.reach == nil || where.generation != generation
}

// connect returns a line to the actor, waiting while it starts. The caller holds the turn.
func (a *Actor) connect(ctx context.Context) (*line, error) {
	if l := a.line.Load(); l != nil && l.Context().Err() == nil {
		return l, nil
	}
	c := a.view.client
	explain := explainer{voice: c.voice}
	defer explain.stop()
	var giveUp time.Time
	var tried uint64 // The generation that giveUp is for.
	for {
		var where *whereabouts
		err := a.view.await(ctx, func(*pb.GroupStatus) (bool, string, error) {
			where = a.where.Load()
			return where.reach != nil, where.reason, where.err
		})
		if err == nil && c.life.Err() != nil {
			err = ErrClosed
		}
		if err != nil {
			return nil, a.failure(where.node, err)
		}
		if where.generation != tried {
			tried, giveUp = where.generation, time.Now().Add(c.setting.LinkTimeout)
		}
		explain.because(fmt.Sprintf("%v does not answer yet", a))
		l, err := a.dial(ctx, where, giveUp)
		if err == nil {
			if a.line.Store(l); !a.outdated(l.generation) { // In this order, so that review cannot miss it.
				return l, nil
			}
			l.Close()
			continue
		}
		if errors.Is(err, release.ErrIncompatible) {
			return nil, a.failure(where.node, err)
		}
		// It may just have died, and then the head will soon say so.
		if !timing.Pause(ctx, retryPause) {
			return nil, a.failure(where.node, &waitError{"cannot connect: " + err.Error(), context.Cause(ctx)})
		} else if time.Now().After(giveUp) && !a.outdated(where.generation) {
			return nil, a.failure(where.node, fmt.Errorf("%w: cannot connect: %w", ErrActorLost, err))
		}
	}
}

// dial opens a link, and makes sure that it is this actor that has the port.
func (a *Actor) dial(ctx context.Context, where *whereabouts, deadline time.Time) (*line, error) {
	c := a.view.client
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(time.Second))
	defer cancel()
	to, err := c.dialLink(ctx, net.JoinHostPort(where.reach.Host, strconv.Itoa(int(where.reach.Link))))
	if err != nil {
		return nil, err
	}
	l := &line{
		Link: to, whereabouts: where, window: semaphore.NewWeighted(calls.MailboxBytes),
		name:        calls.WorkerName(&pb.WorkerId{Group: a.view.id, Role: a.spec.Id, Index: uint32(a.rank), Generation: where.generation}),
		inquestEnds: sync.OnceValue(func() time.Time { return time.Now().Add(c.setting.LinkTimeout / 2) }),
	}
	answer, err := l.Ask(ctx, l.name, &pb.Ping{})
	if reply, _ := answer.(*pb.Reply); reply.GetStatus() != pb.Reply_OK {
		err = errors.New("it is stopping")
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// hangUp sends later calls to the actor's next generation. The link is kept a while for the last replies of this one.
func (a *Actor) hangUp(l *line) {
	if a.line.CompareAndSwap(l, nil) {
		time.AfterFunc(a.view.client.setting.LinkTimeout, l.Close)
	}
}

// explain returns the head's account of why a call was cut short, if it gives one soon, and else what the link saw.
func (a *Actor) explain(ctx context.Context, l *line, seen error) error {
	if a.view.client.life.Err() != nil {
		return ErrClosed
	}
	ctx, cancel := context.WithDeadline(ctx, l.inquestEnds())
	defer cancel()
	var cause error
	_ = a.view.await(ctx, func(*pb.GroupStatus) (bool, string, error) { // Without an account, cause stays nil.
		if where := a.where.Load(); a.outdated(l.generation) {
			cause = cmp.Or(where.err, where.lastEnd)
		}
		return cause != nil, "", nil
	})
	return cmp.Or(cause, fmt.Errorf("%w: %w", ErrActorLost, seen))
}
