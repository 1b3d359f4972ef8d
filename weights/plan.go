package weights

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/weights/internal/box"
)

// A plan says which published bytes fill a receiver's shards. It follows from the manifest and the
// shards alone. So the receivers of one lane, which want the same shards, have the same chunks
// in the same order, and can relay them to each other by number.
type plan struct {
	lane   uint64
	cuts   []*cut
	chunks []chunk
}

// A cut is what one wanted part takes from one published part.
type cut struct {
	want      int // Among the receiver's parts.
	box, grid box.Box
	source    *datapb.ManifestPart
}

// A chunk is what a cut takes from one published chunk. It has one checksum, and moves as one.
type chunk struct {
	*cut
	box   box.Box
	index int  // Among the source's chunks.
	whole bool // It is all of that one, so the manifest has its checksum.
}

func newPlan(m *datapb.Manifest, wanted []part) (*plan, error) {
	p, lane := new(plan), xxh3.New()
	for i, want := range wanted {
		offered, err := offeredFor(m, want)
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(lane, "%q %d", offered.Name, want.box.Hash())
		if err := p.cover(i, want, offered.Parts); err != nil {
			return nil, err
		}
	}
	p.lane = lane.Sum64()

	// One rank after another makes for full buckets, and lanes that start at different ranks share the load.
	ranks := uint64(len(m.Ranks))
	turn := func(c *cut) uint64 { return (uint64(c.source.Holders[0].Rank) + p.lane%ranks) % ranks }
	slices.SortStableFunc(p.cuts, func(a, b *cut) int { return cmp.Compare(turn(a), turn(b)) })
	for _, c := range p.cuts {
		source, _ := box.Parse(c.source.Box, c.grid)
		find := c.grid.ChunkFinder(m.ChunkSize, source)
		for b := range c.grid.Chunks(m.ChunkSize, c.box) {
			index, bytes := find(b)
			if index >= len(c.source.Checksums) {
				return nil, fmt.Errorf("the manifest lacks checksums of tensor %q", wanted[c.want].name)
			}
			p.chunks = append(p.chunks, chunk{c, b, index, b.Bytes() == bytes})
		}
	}
	return p, nil
}

// offeredFor returns the published tensor that a wanted part is a slice of.
func offeredFor(m *datapb.Manifest, want part) (first *datapb.ManifestTensor, _ error) {
	for _, name := range append([]string{want.name}, want.tied...) {
		at, found := slices.BinarySearchFunc(m.Tensors, name, func(t *datapb.ManifestTensor, name string) int { return strings.Compare(t.Name, name) })
		if !found {
			continue
		}
		switch offered := m.Tensors[at]; {
		case !specOf(offered).sameType(want.spec):
			return nil, fmt.Errorf("%w: tensor %q is %v here, but %v in the offer", ErrMismatch, name, want.spec, specOf(offered))
		case first == nil:
			first = offered
		case differ(first, offered):
			return nil, fmt.Errorf("%w: tensors %q and %q are tied here, but differ in the offer", ErrMismatch, first.Name, name)
		}
	}
	if first == nil {
		return nil, fmt.Errorf("%w: tensor %q is held here, but not offered", ErrMismatch, want.name)
	}
	return first, nil
}

// differ can tell only where two tensors were published in the same shards.
func differ(a, b *datapb.ManifestTensor) bool {
	for i, x := range a.Parts[:min(len(a.Parts), len(b.Parts))] {
		if y := b.Parts[i]; slices.Equal(x.Box, y.Box) && slices.Equal(x.Grid, y.Grid) && !slices.Equal(x.Checksums, y.Checksums) {
			return true
		}
	}
	return false
}

// cover adds cuts that fill a wanted part exactly once.
func (p *plan) cover(index int, want part, published []*datapb.ManifestPart) error {
	if want.box.Bytes() == 0 {
		return nil
	}
	gaps, whole := []box.Box{want.box}, want.whole()
	for _, source := range published {
		has, _ := box.Parse(source.Box, whole)
		if !want.box.Overlaps(has) {
			continue
		}
		grid, _ := box.Parse(source.Grid, whole)
		var left []box.Box
		for _, gap := range gaps {
			if !gap.Overlaps(has) {
				left = append(left, gap)
				continue
			}
			p.cuts = append(p.cuts, &cut{index, gap.Intersect(has), grid, source})
			left = append(left, gap.Subtract(has)...)
		}
		if gaps = left; len(gaps) == 0 {
			return nil
		}
	}
	return fmt.Errorf("%w: tensor %q has a gap: no rank offers %s of its shape %v", ErrMismatch, want.name, want.describe(gaps[0]), want.shape)
}

// pick returns the copy of a published part that has the best score, or nil if none has one above 0.
// Lanes choose differently among equals.
func (p *plan) pick(source *datapb.ManifestPart, score func(rank uint32) int) (best *datapb.ManifestHolder) {
	count, top := uint64(len(source.Holders)), 0
	for i := range count {
		holder := source.Holders[(p.lane%count+i)%count]
		if s := score(holder.Rank); s > top {
			best, top = holder, s
		}
	}
	return best
}

// encode names the chunk to a rank that holds it.
func (c chunk) encode(holder *datapb.ManifestHolder) *datapb.WeightsCut {
	return &datapb.WeightsCut{Part: holder.Part, Chunk: uint32(c.index), Box: c.box.Flat()}
}

// in returns the chunk's bytes in a receiver's memory.
func (c chunk) in(h *holding) block { return block{c.box, h.parts[c.want].place} }
