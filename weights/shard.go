package weights

import (
	"fmt"
	"slices"

	"github.com/muster/muster/transport"
)

// A Shard is a slice of one of the model's tensors, and its place in a [Tensor].
// [Split] and [Fuse] make the usual ones.
type Shard struct {
	// Name and Shape are those of the model's tensor, and the same for publishers and receivers.
	Name  string
	Shape []int64
	// Start and Size give the slice, in each dimension of Shape. With neither it is the whole.
	Start, Size []int64
	// At is the index in the Tensor at which the slice starts, or nil for the first. The Tensor may
	// have more dimensions than Shape, in front, as one of stacked experts does.
	At []int64
	// Tied lists other names of the same tensor, as tied embeddings have. A receiver takes the first name that is
	// offered, and refuses a version whose checksums show that they differ. Publishers ignore it.
	Tied []string

	flaw error // Why Split or Fuse could not make it. Whatever is given the shard reports that.
}

func (s Shard) clone() Shard {
	s.Shape, s.Start, s.Size, s.At = slices.Clone(s.Shape), slices.Clone(s.Start), slices.Clone(s.Size), slices.Clone(s.At)
	s.Tied = slices.Clone(s.Tied)
	return s
}

// filled returns a clone in which the whole is spelt out.
func (s Shard) filled() Shard {
	if len(s.Start) == 0 && len(s.Size) == 0 {
		s.Start, s.Size = make([]int64, len(s.Shape)), s.Shape
	}
	return s.clone()
}

// Split returns the index-th of count slices of a tensor, along one dimension. As with
// torch.chunk and DTensor, slices are rounded up, so the last may be smaller or empty.
func Split(name string, shape []int64, dim, index, count int) Shard {
	s := Shard{Name: name, Shape: shape}.filled()
	if dim < 0 || dim >= len(shape) || index < 0 || index >= count {
		s.flaw = fmt.Errorf("%q of shape %v has no slice %d of %d in dimension %d", name, shape, index, count, dim)
		return s
	}
	each := (shape[dim] + int64(count) - 1) / int64(count)
	s.Start[dim] = min(each*int64(index), shape[dim])
	s.Size[dim] = min(each, shape[dim]-s.Start[dim])
	return s
}

// Fuse describes the tensor that is one shard or several, joined along a dimension
// as a fused QKV projection is. It has no memory yet.
func Fuse(name string, dtype transport.DType, dim int, shards ...Shard) Tensor {
	t := Tensor{Name: name, DType: dtype}
	if len(shards) == 0 {
		t.Shards = []Shard{{flaw: fmt.Errorf("%q is fused from no shards", name)}}
	}
	for _, s := range shards {
		s = s.filled()
		if t.Shape == nil && dim >= 0 && dim < len(s.Size) {
			t.Shape = slices.Clone(s.Size)
			t.Shape[dim] = 0
		}
		switch {
		case s.flaw != nil:
		case t.Shape == nil || len(s.Size) != len(t.Shape) || !slices.Equal(s.Size[:dim], t.Shape[:dim]) || !slices.Equal(s.Size[dim+1:], t.Shape[dim+1:]):
			s.flaw = fmt.Errorf("the shard of %q, of size %v, cannot be joined along dimension %d", s.Name, s.Size, dim)
		default:
			s.At = make([]int64, len(s.Size))
			s.At[dim] = t.Shape[dim]
			t.Shape[dim] += s.Size[dim]
		}
		t.Shards = append(t.Shards, s)
	}
	return t
}
