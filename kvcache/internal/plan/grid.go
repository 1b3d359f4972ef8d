package plan

import (
	"cmp"
	"fmt"
	"slices"
)

// MaxBytes bounds strides and tensors, which keeps all sums of offsets from overflowing.
const MaxBytes = 1 << 48

// Strides are the bytes between neighbours along each axis. A Layer or KV of
// zero puts each index of that axis in a tensor of its own.
type Strides struct {
	Layer, KV, Block, Head, Token int64
}

// A Grid is rows of adjacent bytes, along five axes: a cache's keys and values, or their scales.
type Grid struct {
	Layers, KV, Blocks, Heads, Tokens int
	Row                               int64
	Strides                           Strides
}

type axis struct {
	name   string
	count  int64
	stride int64
}

// A lattice is the rows of one tensor. Its axes run from the outermost in, and none has a length of 1.
type lattice struct {
	axes []axis
	row  int64
}

func (g Grid) lattice() lattice {
	s := g.Strides
	axes := []axis{{"Block", int64(g.Blocks), s.Block}, {"Head", int64(g.Heads), s.Head}, {"Token", int64(g.Tokens), s.Token}}
	if s.Layer != 0 {
		axes = append(axes, axis{"Layer", int64(g.Layers), s.Layer})
	}
	if s.KV != 0 {
		axes = append(axes, axis{"KV", int64(g.KV), s.KV})
	}
	// The stride of an axis of length 1 is never used, so frameworks put anything there.
	axes = slices.DeleteFunc(axes, func(a axis) bool { return a.count == 1 })
	slices.SortStableFunc(axes, func(a, b axis) int { return cmp.Compare(b.stride, a.stride) })
	return lattice{axes, g.Row}
}

func (l lattice) extent() int64 {
	extent := l.row
	for _, a := range l.axes {
		extent += (a.count - 1) * a.stride
	}
	return extent
}

// Check refuses strides under which rows overlap, or that reach too far. The counts must be above zero.
func (g Grid) Check() error {
	extent := g.Row
	if extent > MaxBytes {
		return fmt.Errorf("a row of %d bytes exceeds the limit of 256 TiB", extent)
	}
	for _, a := range slices.Backward(g.lattice().axes) {
		switch {
		case a.stride < extent:
			return fmt.Errorf("elements overlap at a %s stride of %d: each step must clear the %d bytes within it, and strides are in bytes", a.name, a.stride, extent)
		case a.stride > MaxBytes/a.count:
			return fmt.Errorf("%d steps at a %s stride of %d bytes exceed the limit of 256 TiB", a.count, a.name, a.stride)
		}
		extent += (a.count - 1) * a.stride
	}
	return nil
}

// Extent returns the bytes from a tensor's first to its last.
func (g Grid) Extent() int64 { return g.lattice().extent() }

// Size returns the bytes of a tensor, with the padding that follows its last row.
func (g Grid) Size() int64 {
	if l := g.lattice(); len(l.axes) > 0 {
		return l.axes[0].count * l.axes[0].stride
	}
	return g.Row
}

// Tensors returns how many tensors the grid is split over.
func (g Grid) Tensors() int {
	last, _ := g.Locate(g.Layers-1, g.KV-1)
	return last + 1
}

// Locate returns the tensor that has the K (0) or V (1) of a layer, and where its block 0 starts.
func (g Grid) Locate(layer, kv int) (tensor int, offset int64) {
	if g.Strides.Layer == 0 {
		tensor = layer
	}
	if g.Strides.KV == 0 {
		tensor = tensor*g.KV + kv
	}
	return tensor, int64(layer)*g.Strides.Layer + int64(kv)*g.Strides.KV
}

// DenseBlock returns the size of the K or V of one block in one layer, if that has no gaps.
func (g Grid) DenseBlock() (size int64, dense bool) {
	size = int64(g.Heads) * int64(g.Tokens) * g.Row
	return size, size == g.Row+int64(g.Heads-1)*g.Strides.Head+int64(g.Tokens-1)*g.Strides.Token
}
