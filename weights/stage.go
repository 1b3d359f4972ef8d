package weights

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// An attempt is a Stage that is under way, or that waits for its turn.
type attempt struct {
	offer Offer
	era   int
	options
	// Whole bounds all of it. Wanted also ends when a newer version comes. The work in
	// groups is not cut short for that, since it would end the group for every rank.
	whole, wanted context.Context
	supersede     context.CancelCauseFunc
	seated        bool // It has taken its part in the group of Over.
}

// Stage fetches a version and verifies it, beside the one in use, which it leaves whole whatever happens; but
// see [InPlace]. It replaces any version that was staged before. A gap or a mismatch is refused before bytes move.
//
// Of overlapping calls the newest version wins, and the others fail with [ErrSuperseded].
// The receiver relays the version to later ones that want the same shards, until its next Stage.
func (r *Receiver) Stage(ctx context.Context, offer Offer, opts ...Option) (Result, error) {
	o := optionsOf(r.defaults, opts)
	o.among = nil
	return r.update(ctx, offer, o, false)
}

// Load stages a version and commits it, with no other Stage in between.
func (r *Receiver) Load(ctx context.Context, offer Offer, opts ...Option) (Result, error) {
	return r.update(ctx, offer, optionsOf(r.defaults, opts), true)
}

func (r *Receiver) update(ctx context.Context, offer Offer, o options, commit bool) (result Result, err error) {
	a := &attempt{offer: offer, options: o}
	var cancel context.CancelFunc
	a.whole, cancel = r.bind(ctx)
	defer cancel()
	a.wanted, a.supersede = context.WithCancelCause(a.whole)
	defer r.admit(a)()

	// Other ranks count on this one's calls in their groups, so it waits for its turn even to say no.
	patience := a.wanted
	if o.among != nil || o.over != nil {
		patience = a.whole
	}
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-patience.Done():
		err = explain(ctx, patience, fmt.Errorf("wait for another Stage to end: %w", patience.Err()))
		return Result{}, fmt.Errorf("stage weights version %d: %w", offer.Version, abort(o.among, abort(o.over, err)))
	}

	if result, err = r.stage(a); err != nil {
		err = fmt.Errorf("stage weights version %d: %w", offer.Version, explain(ctx, a.wanted, err))
	}
	if o.over != nil && !a.seated {
		_, _ = gather(a.whole, o.over, new(datapb.WeightsSeat)) // The group keeps its own error.
	}
	if commit && (err == nil || o.among != nil) {
		_, refusal := r.commit(ctx, a.whole, o, true)
		err = cmp.Or(err, refusal)
	}
	if err != nil {
		return Result{}, err
	}
	return result, nil
}

// admit ends the attempts that are older than another, which may be this one.
func (r *Receiver) admit(a *attempt) (done func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a.rewind {
		r.era++
	}
	a.era = r.era
	for other := range r.attempts {
		switch {
		case other.wanted.Err() != nil || other.offer.Version == a.offer.Version:
		case other.offer.Version < a.offer.Version || other.era < a.era:
			other.supersede(superseded(a.offer.Version))
		default:
			a.supersede(superseded(other.offer.Version))
		}
	}
	r.attempts[a] = struct{}{}
	return func() {
		a.supersede(nil)
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.attempts, a)
	}
}

func superseded(by uint64) error { return fmt.Errorf("%w by version %d", ErrSuperseded, by) }

// stage needs the turn.
func (r *Receiver) stage(a *attempt) (Result, error) {
	if err := cmp.Or(a.wanted.Err(), r.vacancy()); err != nil {
		return Result{}, err
	}
	if a.offer.ID == "" {
		return Result{}, errors.New("the offer is empty; take it from Publication.Offer")
	}
	for _, c := range []*content{r.staged, r.held} {
		if c != nil && c.version > a.offer.Version && c.era >= a.era {
			return Result{}, fmt.Errorf("%w; to go back, use Rewind", superseded(c.version))
		}
	}
	start := time.Now()
	publishers, err := dialPublishers(a.wanted, r.endpoint, a.offer)
	if err != nil {
		return Result{}, err
	}
	f, err := r.prepare(a, publishers)
	if err == nil {
		err = r.fill(a, f)
	}
	notes := publishers.close()
	if err != nil {
		return Result{}, err
	}
	for _, note := range notes {
		f.note(note)
	}
	f.result.Backend, f.result.Duration = cmp.Or(f.result.Backend, publishers.leader.Backend()), time.Since(start)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.staged = f.content
	return f.result, nil
}

// prepare plans a fetch. Only once that has worked does it give up what the fetch will overwrite.
func (r *Receiver) prepare(a *attempt, publishers *publishers) (*fetch, error) {
	m := &publishers.manifest
	if err := r.fit(m, a.options); err != nil {
		return nil, err
	}
	plan, err := newPlan(m, r.live.parts)
	if err != nil {
		return nil, err
	}
	into := r.live
	switch {
	case a.inPlace:
		if err := await(a.wanted, a.after); err != nil {
			return nil, err
		}
		r.invalidate()
	case r.inUse && r.spare == nil:
		if r.spare, err = r.live.twin(); err != nil {
			return nil, err
		}
		fallthrough
	case r.inUse:
		into = r.spare
	}
	r.unstage()
	return &fetch{
		content: &content{m.Version, m.Origin, a.era, m.ChunkSize, plan, make([]uint64, len(plan.chunks)), into},
		options: a.options, publishers: publishers, summer: r.summer, live: r.live, heldSums: r.heldSums,
		landed: make([]bool, len(plan.chunks)), progress: make(chan struct{}),
	}, nil
}

// unstage needs the turn.
func (r *Receiver) unstage() {
	r.relay.close()
	r.relay = nil
	r.mu.Lock()
	defer r.mu.Unlock()
	r.staged = nil
}

// fit gives a receiver with no attached tensors the whole model. Once it is in use, it must stay the same model.
func (r *Receiver) fit(m *datapb.Manifest, o options) error {
	if r.attached {
		return nil
	}
	var tensors []Tensor
	for _, t := range m.Tensors {
		tensors = append(tensors, Tensor{Name: t.Name, DType: transport.DType(t.Dtype), Shape: t.Shape})
	}
	if r.inUse {
		for _, t := range tensors {
			if _, held := slices.BinarySearchFunc(r.live.tensors, t, byName); !held {
				return fmt.Errorf("%w: tensor %q is offered, but not held here; another model needs another receiver", ErrMismatch, t.Name)
			}
		}
		return nil
	}
	alike := func(a, b Tensor) bool {
		return a.Name == b.Name && a.DType == b.DType && slices.Equal(a.Shape, b.Shape)
	}
	if r.live != nil && slices.EqualFunc(r.live.tensors, tensors, alike) {
		return nil
	}
	r.unstage()
	r.mu.Lock()
	old := r.live
	r.live = nil
	r.mu.Unlock()
	old.close()
	live, err := r.makeRoom(tensors, o)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.live = live
	return err
}

// fill moves the bytes: through the group if there is one, and what is left over links.
func (r *Receiver) fill(a *attempt, f *fetch) (err error) {
	if r.relay, err = f.openRelay(); err != nil {
		return err
	}
	farthest := f.publishers.choose(f.plan, r.relay.self)
	if a.over != nil {
		err = f.takeSeat(a)
	}
	if err == nil {
		f.direct = farthest == sameMemory && (f.into.onGPU() || f.publishers.overSHM())
		err = f.run(a.wanted, &datapb.WeightsJoin{Lane: f.lane, Receiver: r.id, Relay: r.relay.self, SameMachine: farthest >= sameMachine, Direct: f.direct})
	}
	if err != nil {
		r.unstage() // Its children must not wait for chunks that will never land.
		if lost := f.publishers.leader.Err(); lost != nil && (errors.Is(err, transport.ErrStale) || errors.Is(err, ErrRetired)) {
			err = lost // The other ranks have only followed rank 0.
		}
	}
	return err
}
