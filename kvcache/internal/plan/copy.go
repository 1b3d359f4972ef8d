package plan

import (
	"cmp"
	"slices"

	"github.com/muster/muster/transport"
)

// A Place is where a tensor starts.
type Place struct {
	Region transport.Region
	Offset int64
}

// A Side is one end of a copy.
type Side struct {
	Grid    Grid
	Tensors []Place
	// Blocks hold the tokens in order, BlockTokens to each. Nil stands for every block of the grid.
	Blocks      []uint32
	BlockTokens int
	// Layer and Head are the first of the grid's that take part.
	Layer, Head int
}

// A Copy moves the rows of some heads and tokens. The caller has checked that
// both sides have them, and that the rows are of one size.
type Copy struct {
	To, From Side
	Heads    int
	Tokens   int64
	// PerBlock marks grids with one row for all the tokens of a block. Each of
	// To's blocks must then lie within one of From's.
	PerBlock bool
}

// sortBlocks puts whole blocks of one size in the order of the source's memory, in
// new lists. Page tables, and a NIC's, are then read in order, and more neighbours merge.
func (c *Copy) sortBlocks() {
	if c.To.BlockTokens != c.From.BlockTokens || c.To.Blocks == nil || slices.IsSorted(c.From.Blocks) {
		return
	}
	pairs := make([]uint64, c.Tokens/int64(c.To.BlockTokens))
	for i := range pairs {
		pairs[i] = uint64(c.From.Blocks[i])<<32 | uint64(c.To.Blocks[i])
	}
	slices.Sort(pairs)
	c.To.Blocks, c.From.Blocks = slices.Clone(c.To.Blocks), slices.Clone(c.From.Blocks)
	for i, pair := range pairs {
		c.From.Blocks[i], c.To.Blocks[i] = uint32(pair>>32), uint32(pair)
	}
}

func (s *Side) block(i int) int64 {
	if s.Blocks == nil {
		return int64(i)
	}
	return int64(s.Blocks[i])
}

// place returns where a head starts in block 0. Layer and head count from the side's first.
func (s *Side) place(layer, kv, head int) Place {
	tensor, offset := s.Grid.Locate(s.Layer+layer, kv)
	place := s.Tensors[tensor]
	place.Offset += offset + int64(s.Head+head)*s.Grid.Strides.Head
	return place
}

// spacing returns the bytes that a step along layers, or from K to V, always
// takes, or 0. That also finds the packing of tensors that were given apart.
func (s *Side) spacing(layerStep, kvStep int) (stride int64) {
	for layer := layerStep; s.Layer+layer < s.Grid.Layers; layer++ {
		for kv := kvStep; kv < s.Grid.KV; kv++ {
			last, next := s.place(layer-layerStep, kv-kvStep, 0), s.place(layer, kv, 0)
			step := next.Offset - last.Offset
			if next.Region != last.Region || step <= 0 || stride != 0 && step != stride {
				return 0
			}
			stride = step
		}
	}
	return stride
}

// The axes within the part of a block that both sides have in one block.
const (
	layerAxis = iota
	kvAxis
	headAxis
	tokenAxis
	axisCount
)

// A loop is an axis, with its stride on both sides.
type loop struct {
	count    int
	to, from int64
}

// A pattern is the pieces for some tokens that lie in one block on both sides:
// each of one length, at every step of its loops.
type pattern struct {
	length int64
	merged [axisCount]bool // The axes that make up the length.
	loops  [axisCount]loop // Innermost first. With no depth, the first has one step.
	depth  int
}

// newPattern lengthens a row along each axis that continues it on both sides.
func newPattern(row int64, axes [axisCount]loop) pattern {
	p := pattern{length: row, loops: [axisCount]loop{{count: 1}}}
	for grown := true; grown; {
		grown = false
		for i, a := range axes {
			if a.count > 1 && !p.merged[i] && a.to == p.length && a.from == p.length {
				p.length *= int64(a.count)
				p.merged[i], grown = true, true
			}
		}
	}
	for i, a := range axes {
		if a.count > 1 && !p.merged[i] {
			p.loops[p.depth] = a
			p.depth++
		}
	}
	// In the order of the destination's memory, which back ends that merge each side apart gain from.
	slices.SortFunc(p.loops[:p.depth], func(a, b loop) int { return cmp.Compare(a.to, b.to) })
	return p
}
