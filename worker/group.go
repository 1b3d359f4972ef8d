package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/muster/muster/internal/spec/naming"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/transport/nccl"
)

// A GroupOption configures [Worker.JoinGroup]. Every [EndpointOption] is one too.
type GroupOption interface{ applyTo(*groupOptions) }

type groupOptions struct {
	endpointOptions
	members []Peer
	nccl    nccl.Options
}

type groupOption func(*groupOptions)

func (f groupOption) applyTo(o *groupOptions) { f(o) }

func (f EndpointOption) applyTo(o *groupOptions) { f(&o.endpointOptions) }

// WithMembers lists a group's members in order of rank. They may be of any roles, and all must give the same list.
func WithMembers(peers ...Peer) GroupOption {
	return groupOption(func(o *groupOptions) { o.members = append([]Peer{}, peers...) })
}

// WithNCCL configures the nccl back end. Its GPU defaults to the worker's own.
func WithNCCL(options nccl.Options) GroupOption {
	return groupOption(func(o *groupOptions) { o.nccl = options })
}

// JoinGroup forms a group for collectives, of the ranks of the worker's instance or spawn,
// or of [WithMembers]. It returns once every member has called it with this name; ctx bounds
// only that. A constructor may call it. The worker owns the group, which closes when the worker stops.
//
// The group uses nccl if every member has a real GPU of its own and the library, and is on the
// host otherwise; its rank 0 then logs why. [WithBackends] insists on one or the other.
//
// After a failure, close the group and join again under the same name: with the
// member that restarts, or without it by [WithMembers].
func (w *Worker) JoinGroup(ctx context.Context, name string, opts ...GroupOption) (transport.Group, error) {
	var o groupOptions
	for _, opt := range opts {
		opt.applyTo(&o)
	}
	if o.members == nil {
		o.members = Ranks(w.Self().Role, w.Instance(), w.WorldSize())
	}
	group, err := w.joinGroup(ctx, name, o)
	if err != nil {
		return nil, fmt.Errorf("%v: %w", w, err)
	}
	release, open := w.owner.Borrow(func() { group.Close() })
	if !open {
		return nil, fmt.Errorf("%v: form group %q: %w", w, name, errClosed)
	}
	return ownedGroup{group, release}, nil
}

// An ownedGroup leaves nothing with its worker once it is closed.
type ownedGroup struct {
	transport.Group
	release func()
}

func (g ownedGroup) Close() error {
	defer g.release()
	return g.Group.Close()
}

func (w *Worker) joinGroup(ctx context.Context, name string, o groupOptions) (transport.Group, error) {
	if err := w.checkMembers(name, o.members); err != nil {
		return nil, fmt.Errorf("form group %q: %w", name, err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	end, _ := w.owner.Borrow(func() { cancel(errClosed) })
	defer end()

	stance := w.stanceOnNCCL(&o)
	host, err := w.formOnHost(ctx, name, o)
	if err != nil {
		return nil, err
	}
	group, err := chooseBackend(ctx, host, name, stance, o)
	if err != nil {
		host.Close()
		return nil, fmt.Errorf("form group %q: %w", name, err)
	}
	w.measure(group)
	return group, nil
}

func (w *Worker) checkMembers(name string, members []Peer) error {
	if err := naming.Check(name); err != nil {
		return err
	}
	listed := map[Peer]bool{}
	for _, member := range members {
		if err := member.check(); err != nil {
			return fmt.Errorf("%v: %w", member, err)
		} else if listed[member] {
			return fmt.Errorf("%v is listed twice among the members", member)
		}
		listed[member] = true
	}
	if !listed[w.Self()] {
		return fmt.Errorf("this worker is %v, which is not among the members", w.Self())
	}
	return nil
}

func (w *Worker) formOnHost(ctx context.Context, name string, o groupOptions) (transport.Group, error) {
	endpoint, err := w.openEndpoint(o.endpointOptions)
	if err != nil {
		return nil, fmt.Errorf("form group %q: %w", name, err)
	}
	// Other members make another group, so one that comes back never disturbs the survivors' own.
	listing := fmt.Sprintf("group/%.40s/%016x", name, xxh3.Hash(fmt.Appendf(nil, "%s %#v", name, o.members)))
	withdraw, err := w.Publish(ctx, listing, endpoint.Address())
	if err != nil {
		endpoint.Close()
		return nil, fmt.Errorf("form group %q: %w", name, err)
	}
	defer withdraw()

	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watcher.Go(func() { cancel(w.watchMembers(ctx, o.members, listing)) })
	group, err := collective.Form(ctx, endpoint, collective.Roster{
		Name: name, Rank: slices.Index(o.members, w.Self()), Size: len(o.members),
		Leader:   func(ctx context.Context) (transport.Address, error) { return w.Find(ctx, o.members[0], listing) },
		Describe: func(rank int) string { return o.members[rank].String() },
	})
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w; every member must call JoinGroup with the same name and members", err)
	}
	return group, err
}

// watchMembers returns why a member will never come, or nil when ctx ends. Every member
// watches, since rank 0 may have given up already. The larger the group, the slower each asks.
func (w *Worker) watchMembers(ctx context.Context, members []Peer, listing string) error {
	const pause = 250 * time.Millisecond
	for turn := 0; ; turn++ {
		wait := time.Duration(len(members)) * time.Millisecond
		if turn%len(members) == 0 {
			wait += pause
		}
		if !timing.Pause(ctx, wait) {
			return nil
		}
		asking, cancel := context.WithTimeout(ctx, pause)
		_, err := w.Find(asking, members[turn%len(members)], listing)
		if cancel(); errors.Is(err, ErrNoPeer) || errors.Is(err, ErrPeerEnded) {
			return err
		}
	}
}
