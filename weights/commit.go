package weights

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// commitStep is how much each worker copies at a time. One core cannot fill the memory bus.
const commitStep = 16 << 20

// Commit makes the staged version the one in use, and returns its number. Call it between steps, while nothing reads
// the tensors; they keep their addresses. It needs no publisher, and does not wait for a Stage that is under way.
//
// With [Among], it commits only a version that every rank has staged or holds. Otherwise every rank
// keeps what it has, and gets [ErrNotStaged]. A rank whose group fails just as the others
// may be committing cannot know what they hold, so it holds no version until its next commit.
func (r *Receiver) Commit(ctx context.Context, opts ...Option) (version uint64, err error) {
	bound, cancel := r.bind(ctx)
	defer cancel()
	return r.commit(ctx, bound, optionsOf(r.defaults, opts), false)
}

func (r *Receiver) commit(caller, ctx context.Context, o options, hasTurn bool) (version uint64, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("commit weights: %w", explain(caller, ctx, err))
		}
	}()
	select {
	case r.floor <- struct{}{}:
		defer func() { <-r.floor }()
	case <-ctx.Done():
		return 0, abort(o.among, fmt.Errorf("wait for another Commit to end: %w", ctx.Err()))
	}
	if !hasTurn {
		select {
		case r.turn <- struct{}{}:
			defer func() { <-r.turn }()
			hasTurn = true
		default:
		}
	}
	r.mu.RLock()
	held, staged := r.held, r.staged
	r.mu.RUnlock()
	if !hasTurn {
		staged = nil
	}
	if err = ctx.Err(); err == nil && staged != nil {
		err = await(ctx, o.after)
	}
	if err != nil {
		return 0, abort(o.among, err)
	}
	if o.among != nil {
		return r.commitAmong(ctx, o.among, held, staged)
	}
	if staged == nil {
		return 0, fmt.Errorf("a version is %w; %w", ErrNotStaged, cmp.Or(r.vacancy(), errors.New("let a Stage finish first")))
	}
	return staged.version, r.adopt()
}

// abort ends a group, if there is one, whose other ranks would wait for this one.
func abort(group transport.Group, err error) error {
	if group != nil {
		group.Abort(err)
	}
	return err
}

// commitAmong takes two rounds. No rank gets through the second unless all have got through the first,
// so a failure in the first leaves every rank as it was.
func (r *Receiver) commitAmong(ctx context.Context, group transport.Group, held, staged *content) (uint64, error) {
	mine := new(datapb.WeightsBallot)
	for _, c := range []*content{held, staged} {
		if c != nil {
			mine = &datapb.WeightsBallot{Whole: true, Version: c.version, Origin: c.origin, Staged: c == staged}
		}
	}
	ballots, err := gather(ctx, group, mine)
	if err == nil {
		err = count(ballots)
	}
	if err != nil {
		return 0, err
	}
	switch err := group.Barrier(ctx); {
	case staged == nil:
		return mine.Version, err
	case err != nil:
		r.invalidate()
		return 0, fmt.Errorf("other ranks may have version %d, so now %w: %w", mine.Version, ErrNoVersion, err)
	}
	return mine.Version, r.adopt()
}

// count says why the ranks cannot commit, if they cannot.
func count(ballots []*datapb.WeightsBallot) error {
	newest := -1
	for rank, b := range ballots {
		if b.Staged && (newest < 0 || b.Version > ballots[newest].Version) {
			newest = rank
		}
	}
	if newest < 0 {
		return fmt.Errorf("a version is %w on any rank", ErrNotStaged)
	}
	want := ballots[newest]
	for rank, b := range ballots {
		switch {
		case !b.Whole:
			return fmt.Errorf("version %d is %w on rank %d, which has none", want.Version, ErrNotStaged, rank)
		case b.Version != want.Version:
			return fmt.Errorf("version %d is %w on rank %d, which has version %d", want.Version, ErrNotStaged, rank, b.Version)
		case b.Origin != want.Origin:
			return fmt.Errorf("version %d of rank %d is %w on rank %d, which has other weights by that number", want.Version, newest, ErrNotStaged, rank)
		}
	}
	return nil
}

// adopt puts the staged version in use. It needs the turn.
func (r *Receiver) adopt() error {
	r.invalidate()
	r.mu.Lock()
	defer r.mu.Unlock()
	staged := r.staged
	if staged.into != r.live {
		steps := pack(staged.chunks, commitStep, func(c chunk) (int64, int) { return c.box.Bytes(), 0 })
		err := each(context.Background(), steps, func(_ context.Context, step []chunk) error {
			var copies copier
			for _, c := range step {
				copies.add(c.box, c.in(r.live).place, c.in(staged.into).place)
			}
			return copies.flush()
		})
		if err != nil {
			return fmt.Errorf("the copy of version %d failed, so now %w: %w", staged.version, ErrNoVersion, err)
		}
	}
	r.held, r.staged, r.inUse = staged, nil, true
	r.heldSums = make(map[uint64]struct{}, len(staged.sums))
	for _, sum := range staged.sums {
		r.heldSums[sum] = struct{}{}
	}
	return nil
}
