package kvcache

import (
	"errors"
	"fmt"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

const (
	maxLayers = 4096
	maxBlocks = 1 << 28
	// maxTensor bounds strides and tensors, which keeps all sums of offsets from overflowing.
	maxTensor = 1 << 48
)

// Geometry is the shape of a model's cache on one rank. Both ends of a transfer need the same.
type Geometry struct {
	Layers int
	// Heads counts this rank's KV heads, each of HeadDim elements for a token.
	Heads, HeadDim int
	// BlockTokens is the number of tokens in a block.
	BlockTokens int
	DType       transport.DType
}

// String returns the geometry as errors show it.
func (g Geometry) String() string {
	return fmt.Sprintf("%d layers, %d heads of %d %s, %d tokens a block", g.Layers, g.Heads, g.HeadDim, g.DType, g.BlockTokens)
}

// Strides are the distances, in bytes, between neighbours along each axis of a
// layer's K or V tensor. The elements of one head and token are adjacent. A
// block is dense, in either order of heads and tokens, but blocks may lie apart.
// The zero value is the dense order [block, head, token, dim].
type Strides struct {
	Block, Head, Token int64
}

// A Layout describes the memory of a cache.
type Layout struct {
	Geometry Geometry
	// Blocks is how many blocks each tensor has.
	Blocks  int
	Strides Strides
}

// layout is a Layout that has been checked, with its strides filled in.
type layout struct {
	Layout
	blockSize  int64 // Of K or V, in one layer.
	tensorSize int64
	tokenMajor bool // False where the two orders are the same bytes.
}

func checkLayout(given Layout) (layout, error) {
	l, g := layout{Layout: given}, given.Geometry
	switch {
	case min(g.Layers, g.Heads, g.HeadDim, g.BlockTokens, l.Blocks) <= 0:
		return l, fmt.Errorf("every count must be above zero, in %d blocks of %s", l.Blocks, g)
	case g.Layers > maxLayers || l.Blocks > maxBlocks:
		return l, fmt.Errorf("%d layers and %d blocks exceed the limits of %d and %d", g.Layers, l.Blocks, maxLayers, maxBlocks)
	}
	heads, tokens := int64(g.Heads), int64(g.BlockTokens)
	row, err := g.DType.Size(int64(g.HeadDim))
	if err != nil {
		return l, err
	}
	if l.blockSize, err = g.DType.Size(heads, tokens, int64(g.HeadDim)); err != nil {
		return l, err
	}
	if l.Strides == (Strides{}) {
		l.Strides = Strides{Block: l.blockSize, Head: tokens * row, Token: row}
	}
	// The stride of an axis of length 1 is never used, so frameworks put anything there.
	denseAs := func(head, token int64) bool {
		return (heads == 1 || l.Strides.Head == head) && (tokens == 1 || l.Strides.Token == token)
	}
	l.tokenMajor = !denseAs(tokens*row, row)
	switch {
	case l.tokenMajor && !denseAs(row, heads*row):
		return l, fmt.Errorf("%w: strides %+v do not make a dense block; Head and Token must be %d and %d, or %d and %d",
			errors.ErrUnsupported, l.Strides, tokens*row, row, row, heads*row)
	case l.Strides.Block < l.blockSize:
		return l, fmt.Errorf("blocks of %d bytes overlap at a Block stride of %d; strides are in bytes", l.blockSize, l.Strides.Block)
	case l.Strides.Block > maxTensor/int64(l.Blocks):
		return l, fmt.Errorf("%d blocks at a stride of %d bytes exceed the limit of 256 TiB", l.Blocks, l.Strides.Block)
	}
	l.tensorSize = l.offset(l.Blocks-1) + l.blockSize
	return l, nil
}

func (l layout) offset(block int) int64 { return int64(block) * l.Strides.Block }

// sameBlocks reports whether a block of one layout is, byte for byte, a block of the other.
func (l layout) sameBlocks(other layout) bool {
	return l.Geometry == other.Geometry && l.tokenMajor == other.tokenMajor
}

func (l layout) String() string {
	if l.tokenMajor {
		return l.Geometry.String() + ", token-major"
	}
	return l.Geometry.String() + ", head-major"
}

func (l layout) checkBlocks(blocks []int) error {
	for _, block := range blocks {
		if block < 0 || block >= l.Blocks {
			return fmt.Errorf("block %d is %w: the cache has blocks 0 to %d", block, transport.ErrOutOfRange, l.Blocks-1)
		}
	}
	return nil
}

func (l layout) encode() *datapb.CacheDescription {
	g := l.Geometry
	return &datapb.CacheDescription{
		Layers: int64(g.Layers), Heads: int64(g.Heads), HeadDim: int64(g.HeadDim), BlockTokens: int64(g.BlockTokens),
		Dtype: string(g.DType), Blocks: int64(l.Blocks),
		BlockStride: l.Strides.Block, HeadStride: l.Strides.Head, TokenStride: l.Strides.Token,
	}
}

func decodeLayout(d *datapb.CacheDescription) (layout, error) {
	return checkLayout(Layout{
		Geometry: Geometry{
			Layers: int(d.GetLayers()), Heads: int(d.GetHeads()), HeadDim: int(d.GetHeadDim()),
			BlockTokens: int(d.GetBlockTokens()), DType: transport.DType(d.GetDtype()),
		},
		Blocks:  int(d.GetBlocks()),
		Strides: Strides{Block: d.GetBlockStride(), Head: d.GetHeadStride(), Token: d.GetTokenStride()},
	})
}
