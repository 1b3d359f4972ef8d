package weights

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights/internal/box"
)

// A spec is one of the model's tensors.
type spec struct {
	name  string
	dtype transport.DType
	shape []int64
}

func (s spec) String() string { return fmt.Sprint(s.dtype, " ", s.shape) }

func (s spec) sameType(other spec) bool {
	return s.dtype == other.dtype && slices.Equal(s.shape, other.shape)
}

// hasRows is false for a scalar, and for narrow elements whose rows do not end on a byte.
// Such a tensor is one run of bytes, and cannot be sliced.
func (s spec) hasRows() bool {
	return len(s.shape) > 0 && s.shape[len(s.shape)-1]%8*int64(s.dtype.Bits())%8 == 0
}

// inBytes returns an index or a size whose last dimension counts bytes, if it is whole ones.
func (s spec) inBytes(elements []int64) ([]int64, bool) {
	bytes, last := slices.Clone(elements), len(elements)-1
	size, err := s.dtype.Size(elements[last])
	bytes[last] = size
	return bytes, err == nil
}

// whole returns the tensor as a box. Its dtype and shape must be sound.
func (s spec) whole() box.Box {
	if !s.hasRows() {
		size, _ := s.dtype.Size(s.shape...)
		return box.Whole([]int64{size})
	}
	shape, _ := s.inBytes(s.shape)
	return box.Whole(shape)
}

// describe writes a box in elements, as Python writes a slice.
func (s spec) describe(b box.Box) string {
	if !s.hasRows() {
		return "[...]"
	}
	ranges := make([]string, len(b.Start))
	for d, start := range b.Start {
		end := start + b.Size[d]
		if bits := int64(s.dtype.Bits()); d == len(ranges)-1 {
			start, end = start*8/bits, (end*8+bits-1)/bits
		}
		ranges[d] = fmt.Sprintf("%d:%d", start, end)
	}
	return "[" + strings.Join(ranges, ", ") + "]"
}

// A part is a shard in this process's memory.
type part struct {
	spec
	box box.Box
	place
	tied []string
}

// A place is where a tensor's bytes are.
type place struct {
	*bank
	view box.View
}

// partsOf returns the shards of a sound tensor, which lies at an offset in a bank.
func partsOf(t Tensor, in *bank, offset int64) ([]part, error) {
	own := spec{t.Name, t.DType, t.Shape}
	if len(t.Shards) == 0 {
		return []part{{spec: own, box: own.whole(), place: place{in, box.Dense(own.whole(), offset)}}}, nil
	}
	parts, taken := make([]part, len(t.Shards)), make([]box.Box, len(t.Shards))
	for i, s := range t.Shards {
		var err error
		if parts[i], taken[i], err = locate(own, s.filled()); err != nil {
			return nil, fmt.Errorf("tensor %q: its shard of %q: %w", t.Name, s.Name, err)
		}
		if other := slices.IndexFunc(taken[:i], taken[i].Overlaps); other >= 0 {
			return nil, fmt.Errorf("tensor %q: its shards of %q and %q overlap; set their At", t.Name, t.Shards[other].Name, s.Name)
		}
		parts[i].bank, parts[i].tied = in, s.Tied
		parts[i].view.Origin += offset
	}
	return parts, nil
}

// locate returns a shard as a part of a tensor that starts at offset 0, and the box that it takes up in that tensor.
func locate(holder spec, s Shard) (_ part, taken box.Box, _ error) {
	of := spec{s.Name, holder.dtype, s.Shape}
	if len(s.At) == 0 {
		s.At = make([]int64, len(holder.shape))
	}
	stacked := len(holder.shape) - len(s.Shape)
	if _, err := of.dtype.Size(s.Shape...); err != nil {
		return part{}, taken, err
	}
	switch {
	case s.Name == "" || !utf8.ValidString(s.Name):
		return part{}, taken, errors.New("it needs a name in UTF-8")
	case len(s.Start) != len(s.Shape) || len(s.Size) != len(s.Shape) || stacked < 0 || len(s.At) != len(holder.shape):
		return part{}, taken, fmt.Errorf("its Start %v and Size %v need the dimensions of Shape %v, and At %v those of the tensor's %v, which has no fewer",
			s.Start, s.Size, s.Shape, s.At, holder.shape)
	case !box.Whole(s.Shape).Contains(box.Box{Start: s.Start, Size: s.Size}):
		return part{}, taken, fmt.Errorf("a slice of size %v from %v reaches outside shape %v", s.Size, s.Start, s.Shape)
	}
	extent := append(slices.Repeat([]int64{1}, stacked), s.Size...)
	if !box.Whole(holder.shape).Contains(box.Box{Start: s.At, Size: extent}) {
		return part{}, taken, fmt.Errorf("a slice of size %v does not fit at %v in the tensor's shape %v", s.Size, s.At, holder.shape)
	}
	if !holder.hasRows() && !of.hasRows() && holder.whole().Bytes() == of.whole().Bytes() && slices.Equal(s.Size, s.Shape) {
		return part{spec: of, box: of.whole(), place: place{view: box.Dense(of.whole(), 0)}}, holder.whole(), nil // Only its name differs.
	}
	if len(s.Shape) == 0 { // A scalar among others.
		s.Start, s.Size = []int64{0}, []int64{1}
	} else if !of.hasRows() {
		return part{}, taken, errSplitByte
	}
	var b box.Box
	var aligned [4]bool
	b.Start, aligned[0] = of.inBytes(s.Start)
	b.Size, aligned[1] = of.inBytes(s.Size)
	taken.Start, aligned[2] = of.inBytes(s.At)
	taken.Size, aligned[3] = of.inBytes(extent)
	if !holder.hasRows() || slices.Contains(aligned[:], false) {
		return part{}, taken, errSplitByte
	}
	within := box.Dense(holder.whole(), 0)
	strides := within.Strides[len(within.Strides)-len(b.Size):]
	return part{spec: of, box: b, place: place{view: box.Place(b, within.Offset(taken.Start), strides)}}, taken, nil
}

var errSplitByte = errors.New("its rows do not start and end on whole bytes")

// sortParts puts parts in the order that all processes share, and checks that those of one tensor agree on it.
func sortParts(parts []part) error {
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Or(strings.Compare(a.name, b.name), box.Compare(a.box, b.box)) })
	for i := 1; i < len(parts); i++ {
		if a, b := parts[i-1], parts[i]; a.name == b.name && !a.sameType(b.spec) {
			return fmt.Errorf("%w: tensor %q is %v in one shard, but %v in another", ErrMismatch, a.name, a.spec, b.spec)
		}
	}
	return nil
}
