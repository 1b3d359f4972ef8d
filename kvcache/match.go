package kvcache

import (
	"cmp"
	"fmt"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/kvcache/internal/plan"
)

func (e end) tokenCount() int64 { return cmp.Or(e.tokens, e.capacity(e.layout)) }

// describe is not String, which Arrival and Departure would then export.
func (e end) describe() string {
	blocks := fmt.Sprintf("%d blocks", len(e.blocks))
	if e.whole {
		blocks = fmt.Sprintf("all %d blocks", e.layout.Blocks)
	}
	return fmt.Sprintf("%d tokens in %s and %d layers, of a cache with %s", e.tokenCount(), blocks, e.layers.Count, e.layout.Geometry)
}

// match compares what a source rank sends with what the arrival needs of it, and plans the reads.
func (a *Arrival) match(in *inbound, begin *datapb.CacheBegin) ([]*plan.Walk, error) {
	source, self := in.link.name(), a.cache.engine.id
	from, err := decodeEnd(begin)
	if err != nil {
		return nil, fmt.Errorf("%w: %s cannot use the description from %s: %w", ErrMismatch, self, source, err)
	}
	if why := a.refuses(from, in.rank, begin.GetDestination()); why != "" {
		return nil, fmt.Errorf("%w: %s: %s sends %s; %s expects %s", ErrMismatch, why, source, from.describe(), self, a.describe())
	}
	a.tokens = from.tokenCount() // So every other source must agree.
	return walks(a.end, from), nil
}

// refuses says why the arrival cannot take this as the part of a source rank, or returns "".
func (a *Arrival) refuses(from end, rank int, takenFor *datapb.CacheRank) string {
	mine, theirs := a.layout.Geometry, from.layout.Geometry
	fits := a.whole && a.tokens == 0 && from.tokenCount() > 0 && from.tokenCount() <= a.tokenCount()
	switch why := mine.refuses(theirs); {
	case why != "":
		return why
	case theirs.TPSize != len(a.peerIDs) || theirs.TPRank != rank:
		return fmt.Sprintf("the destination lists the source as rank %d of %d Peers", rank, len(a.peerIDs))
	case takenFor.GetSize() != int64(mine.TPSize) || takenFor.GetRank() != int64(mine.TPRank):
		return fmt.Sprintf("the source lists the destination as rank %d of %d Peers", takenFor.GetRank(), takenFor.GetSize())
	case from.layers.Count != a.layers.Count:
		return "their layers differ in number"
	case from.tokenCount() != a.tokenCount() && !fits:
		return "their tokens differ in number"
	}
	return ""
}

// walks plans the copy of the heads that two matching ends share, and of their scales.
func walks(to, from end) []*plan.Walk {
	geometry := to.layout.Geometry
	head, heads := geometry.shard().Shared(from.layout.Geometry.shard())
	data := plan.Copy{To: to.side(0, head), From: from.side(0, head), Heads: heads, Tokens: from.tokenCount()}
	if len(to.layout.grids) == 1 {
		return []*plan.Walk{plan.NewWalk(data)}
	}
	scales := plan.Copy{To: to.side(1, head), From: from.side(1, head), Heads: heads, Tokens: data.Tokens, PerBlock: !geometry.Scales.PerToken}
	if !geometry.Scales.PerHead {
		scales.Heads, scales.To.Head, scales.From.Head = 1, 0, 0
	}
	return []*plan.Walk{plan.NewWalk(data), plan.NewWalk(scales)}
}

// side describes one of the end's grids, from one of the model's heads on.
func (e end) side(grid, head int) plan.Side {
	s := plan.Side{
		Grid: e.layout.grids[grid], Tensors: e.places, BlockTokens: e.layout.Geometry.BlockTokens,
		Layer: e.layers.First, Head: head - e.layout.Geometry.shard().First(),
	}
	if grid > 0 {
		s.Tensors = e.places[e.layout.grids[0].Tensors():]
	}
	if !e.whole {
		s.Blocks = e.blocks
	}
	return s
}
