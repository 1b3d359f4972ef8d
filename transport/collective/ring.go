package collective

import (
	"context"
	"iter"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// Large calls pass chunks around the ring of ranks, so each rank sends at most about
// twice its tensors, however many ranks there are. Each chunk of a result is made on one
// rank and copied to the others, which so get the same bits.

// A route is one rank's part in a large call. The bytes are cut into rounds, which do not depend on each other.
type route struct {
	size, perRound int64
	hops           func(offset int64) iter.Seq[hop]
}

// rounds yields the hops of some rounds: the first, and each so many after it.
func (r route) rounds(first, stride int) iter.Seq[hop] {
	return func(yield func(hop) bool) {
		for offset := int64(first) * r.perRound; offset < r.size; offset += int64(stride) * r.perRound {
			for h := range r.hops(offset) {
				if !yield(h) {
					return
				}
			}
		}
	}
}

// behind returns the rank so many places back in the ring.
func (g *group) behind(places int) int { return ((g.rank-places)%g.size + g.size) % g.size }

// circle deals a route's rounds to the lanes.
func (g *group) circle(ctx context.Context, terms *datapb.GroupCall, r route) error {
	if err := g.staging.share(); err != nil {
		return err
	}
	if _, err := g.meet(ctx, terms, load{}); err != nil {
		return err
	}
	lanes, ctx := errgroup.WithContext(ctx)
	for i := 0; i < laneCount && int64(i)*r.perRound < r.size; i++ {
		l := &lane{group: g, index: i, from: g.neighbour(g.behind(1)), to: g.neighbour(g.behind(-1)), reduction: transport.Reduction(terms.Reduction)}
		l.offers, l.takens = chunkTopics(i)
		lanes.Go(func() error { return l.travel(ctx, r.rounds(i, laneCount)) })
	}
	return lanes.Wait()
}

// chunked returns a route whose every round is one chunk, which each rank handles in so many steps.
func chunked(size, chunk int64, steps int, plan func(step int) hop) route {
	return route{size, chunk, func(offset int64) iter.Seq[hop] {
		return func(yield func(hop) bool) {
			for step := range steps {
				h := plan(step)
				if h.offset, h.size = offset, min(chunk, size-offset); !yield(h) {
					return
				}
			}
		}
	}}
}

// chain returns a route on which each chunk makes one hop on each of so many ranks. They are
// all busy at once only if there are more chunks than ranks.
func chain(size int64, ranks int, h hop) route {
	return chunked(size, min(max(maxSmall, align(size/int64(2*ranks))), maxChunk), 1, func(int) hop { return h })
}

// broadcastRoute is a chain from the root.
func (g *group) broadcastRoute(root int, f flat) route {
	h := hop{receive: true, result: &f, forward: g.behind(-1) != root}
	if g.rank == root {
		h.receive, h.mine, h.result = false, &f, nil
	}
	return chain(f.size, g.size, h)
}

// reduceRoute is a chain to the root.
func (g *group) reduceRoute(root int, f flat) route {
	h := hop{receive: g.behind(1) != root, mine: &f, forward: true}
	if g.rank == root {
		h.forward, h.result = false, &f
	}
	return chain(f.size, g.size, h)
}

// allGatherRoute takes each rank's part once around.
func (g *group) allGatherRoute(whole, part flat) route {
	return chunked(part.size, maxChunk, g.size, func(step int) hop {
		h := hop{receive: step > 0, forward: step < g.size-1, result: new(whole.of(g.behind(step)))}
		if step == 0 {
			h.mine = &part
		}
		return h
	})
}

// reduceScatterRoute takes each share once around, so that it ends at its owner.
func (g *group) reduceScatterRoute(whole, part flat) route {
	return chunked(part.size, maxChunk, g.size, func(step int) hop {
		h := hop{receive: step > 0, forward: step < g.size-1, mine: new(whole.of(g.behind(step + 1)))}
		if !h.forward {
			h.result = &part
		}
		return h
	})
}

// allReduceRoute has a chunk for each rank in a round. Each goes once around to be reduced, and once more to be copied.
func (g *group) allReduceRoute(f flat) route {
	ranks := int64(g.size)
	return route{f.size, ranks * maxChunk, func(offset int64) iter.Seq[hop] {
		end := min(f.size, offset+ranks*maxChunk)
		chunk := align((end - offset + ranks - 1) / ranks)
		return func(yield func(hop) bool) {
			for step := range 2*g.size - 1 {
				h := hop{offset: offset + int64(g.behind(step))*chunk, receive: step > 0, forward: step < 2*g.size-2}
				h.size = min(chunk, end-h.offset)
				if step < g.size {
					h.mine = &f
				}
				if step >= g.size-1 {
					h.result = &f
				}
				if !yield(h) {
					return
				}
			}
		}
	}}
}
