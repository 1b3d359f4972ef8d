package kvcache

import (
	"errors"
	"fmt"

	"github.com/muster/muster/kvcache/internal/plan"
)

const (
	maxLayers = 4096
	maxBlocks = 1 << 28
	// maxCount bounds heads and the tokens of a block, so that no product of two counts overflows.
	maxCount = 1 << 28
)

// Strides are the distances, in bytes, between neighbours along each axis. The
// elements of one head and token are adjacent. The axes may nest in any order,
// with any padding. The zero value is the dense order [block, head, token, dim].
type Strides struct {
	// Layer is zero where each layer has tensors of its own.
	Layer int64
	// KV leads from K to V. It is zero where they are separate tensors.
	KV int64
	// Head counts this rank's heads.
	Block, Head, Token int64
}

// A Layout describes the memory of a cache. [FastDeploy], [SGLang], [VLLM] and [MLA] return the usual ones.
type Layout struct {
	Geometry Geometry
	// Blocks is how many blocks the cache has.
	Blocks int
	// Strides place K and V, and ScaleStrides their scales, if they have any.
	Strides, ScaleStrides Strides
}

// layout is a Layout that has been checked, with its defaults filled in.
type layout struct {
	Layout
	grids []plan.Grid // K and V, and then any scales.
}

func checkLayout(given Layout) (layout, error) {
	l := layout{Layout: given}
	g := &l.Geometry
	switch {
	case min(g.Layers, g.Heads, g.HeadDim, g.BlockTokens, l.Blocks) <= 0:
		return l, fmt.Errorf("every count must be above zero, in %d blocks of %s", l.Blocks, g)
	case g.Layers > maxLayers || l.Blocks > maxBlocks:
		return l, fmt.Errorf("%d layers and %d blocks exceed the limits of %d and %d", g.Layers, l.Blocks, maxLayers, maxBlocks)
	case g.Scales.DType == "" && (g.Scales != Scales{} || l.ScaleStrides != Strides{}):
		return l, errors.New("scales need a DType")
	}
	shard := g.shard()
	if err := shard.Check(); err != nil {
		return l, err
	}
	g.TPSize = shard.Size
	if _, err := g.DType.Size(int64(shard.Count()), int64(g.BlockTokens), int64(g.HeadDim)); err != nil {
		return l, err
	}
	if max(g.Heads, g.BlockTokens) > maxCount {
		return l, fmt.Errorf("%d heads or %d tokens a block exceed the limit of %d", g.Heads, g.BlockTokens, maxCount)
	}
	data, err := g.dataGrid()
	if err == nil {
		err = l.addGrid(data, &l.Strides)
	}
	if err != nil || g.Scales.DType == "" {
		return l, err
	}
	scales, err := g.scaleGrid()
	if err == nil {
		err = l.addGrid(scales, &l.ScaleStrides)
	}
	if err != nil {
		return l, fmt.Errorf("scales: %w", err)
	}
	return l, nil
}

func (l *layout) addGrid(grid plan.Grid, strides *Strides) error {
	grid.Blocks = l.Blocks
	if *strides == (Strides{}) {
		*strides = denseStrides(grid, "BHN")
	}
	grid.Strides = plan.Strides(*strides)
	l.grids = append(l.grids, grid)
	return grid.Check()
}

// dataGrid and scaleGrid leave out blocks and strides.
func (g Geometry) dataGrid() (grid plan.Grid, err error) {
	grid = plan.Grid{Layers: g.Layers, KV: 2, Tokens: g.BlockTokens}
	if _, grid.Heads = g.LocalHeads(); g.Latent {
		grid.KV = 1
	}
	grid.Row, err = g.DType.Size(int64(g.HeadDim))
	return grid, err
}

func (g Geometry) scaleGrid() (plan.Grid, error) {
	g.DType, g.HeadDim = g.Scales.DType, 1
	grid, err := g.dataGrid()
	if !g.Scales.PerHead {
		grid.Heads = 1
	}
	if !g.Scales.PerToken {
		grid.Tokens = 1
	}
	return grid, err
}

// denseStrides lays axes out with no gaps, from the outermost in. They are
// spelt as by vLLM: L, B, H, N for tokens; and 2 for K and V.
func denseStrides(grid plan.Grid, order string) (s Strides) {
	size := grid.Row
	step := func(stride *int64, count int) { *stride, size = size, size*int64(count) }
	for i := len(order) - 1; i >= 0; i-- {
		switch order[i] {
		case 'L':
			step(&s.Layer, grid.Layers)
		case '2':
			step(&s.KV, grid.KV)
		case 'B':
			step(&s.Block, grid.Blocks)
		case 'H':
			step(&s.Head, grid.Heads)
		case 'N':
			step(&s.Token, grid.Tokens)
		}
	}
	return s
}

// tensorGrids returns the grid of each of the cache's tensors.
func (l layout) tensorGrids() (grids []*plan.Grid) {
	for i := range l.grids {
		for range l.grids[i].Tensors() {
			grids = append(grids, &l.grids[i])
		}
	}
	return grids
}

// TensorSizes returns the bytes in each tensor of the layout, or why the layout
// cannot be. The order is that of [Engine.Register]: by layer, K before V, as far
// as they are separate tensors; and then the scales, in the same way.
func (l Layout) TensorSizes() ([]int64, error) {
	checked, err := checkLayout(l)
	if err != nil {
		return nil, err
	}
	var sizes []int64
	for _, grid := range checked.tensorGrids() {
		sizes = append(sizes, grid.Size())
	}
	return sizes, nil
}
