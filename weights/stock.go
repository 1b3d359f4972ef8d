package weights

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/weights/internal/box"
)

// maxSiblings bounds how many slices of a chunk are summed because one was asked for.
const maxSiblings = 64

// A stock is what one rank offers of a version: its parts, and the checksums of their chunks.
type stock struct {
	version, origin uint64
	chunkSize       int64
	memory          *holding
	parts           []*stockPart
	summer          summer
}

type stockPart struct {
	part
	grid   box.Box
	chunks []*stockChunk
}

type stockChunk struct {
	block
	sum uint64

	mu     sync.Mutex
	slices []sliceSum
}

// A sliceSum is the checksum of a box within a chunk. A large model has millions, so the box is only its hash.
type sliceSum struct{ box, sum uint64 }

// takeStock reads a holding once, for its checksums.
func takeStock(ctx context.Context, h *holding, version uint64, o options) (*stock, error) {
	s := &stock{version: version, chunkSize: o.chunkSize, memory: h, summer: newSummer()}
	var chunks []*stockChunk
	for _, p := range h.parts {
		stocked := &stockPart{part: p, grid: p.box}
		for b := range p.box.Chunks(s.chunkSize, p.box) {
			stocked.chunks = append(stocked.chunks, &stockChunk{block: block{b, p.place}})
		}
		s.parts, chunks = append(s.parts, stocked), append(chunks, stocked.chunks...)
	}
	if err := await(ctx, o.after); err != nil {
		return nil, err
	}
	buckets := pack(chunks, scratchSize, func(c *stockChunk) (int64, int) { return c.box.Bytes(), 0 })
	err := each(ctx, buckets, func(_ context.Context, bucket []*stockChunk) error {
		blocks := make([]block, len(bucket))
		for i, c := range bucket {
			blocks[i] = c.block
		}
		sums, err := s.summer.sum(blocks)
		for i, sum := range sums {
			bucket[i].sum = sum
		}
		return err
	})
	if err != nil {
		s.summer.free()
		return nil, err
	}
	return s, nil
}

// stockOf returns what a receiver holds. Its checksums are the first publisher's, so they vouch for the whole way.
func stockOf(c *content, h *holding) *stock {
	s := &stock{version: c.version, origin: c.origin, chunkSize: c.chunkSize, memory: h, summer: newSummer()}
	for _, p := range h.parts {
		if p.box.Bytes() == 0 {
			s.parts = append(s.parts, &stockPart{part: p, grid: p.box})
		}
	}
	for i, k := range c.chunks {
		if i == 0 || k.cut != c.chunks[i-1].cut {
			p := h.parts[k.want]
			p.box = k.cut.box
			s.parts = append(s.parts, &stockPart{part: p, grid: k.grid})
		}
		last := s.parts[len(s.parts)-1]
		last.chunks = append(last.chunks, &stockChunk{block: k.in(h), sum: c.sums[i]})
	}
	return s
}

// find returns a box that a peer has named, and the chunk that it is in.
func (s *stock) find(cut *datapb.WeightsCut) (*stockChunk, box.Box, error) {
	if int(cut.Part) < len(s.parts) && int(cut.Chunk) < len(s.parts[cut.Part].chunks) {
		c := s.parts[cut.Part].chunks[cut.Chunk]
		if b, ok := box.Parse(cut.Box, c.box); ok {
			return c, b, nil
		}
	}
	return nil, box.Box{}, errors.New("it was asked for bytes that it does not offer")
}

// sumOf returns the checksum of a box within a chunk. A publisher cannot know how receivers slice its
// shards, so this is taken when first asked for, from bytes that still have the chunk's own checksum.
// The other ranks of a receiving instance want the slices beside it, which are taken in the same pass.
func (s *stock) sumOf(cut *datapb.WeightsCut) (uint64, error) {
	c, b, err := s.find(cut)
	if err != nil {
		return 0, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	hash := b.Hash()
	asked := func(known sliceSum) bool { return known.box == hash }
	if !slices.ContainsFunc(c.slices, asked) {
		siblings := c.box.Siblings(b, maxSiblings)
		sums, own, err := s.summer.sumWithin(c.block, siblings)
		if err != nil {
			return 0, err
		}
		if own != c.sum {
			return 0, damaged(s.parts[cut.Part].spec, c.box)
		}
		for i, sibling := range siblings {
			c.slices = append(c.slices, sliceSum{sibling.Hash(), sums[i]})
		}
	}
	return c.slices[slices.IndexFunc(c.slices, asked)].sum, nil
}

func damaged(s spec, b box.Box) error {
	return fmt.Errorf("tensor %q: %w in %s; published memory must not change until it is retired", s.name, ErrChecksum, s.describe(b))
}
