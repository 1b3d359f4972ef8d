// Package box is the geometry of resharding. A tensor is taken as an array of bytes,
// whose last dimension counts bytes rather than elements, so nothing here knows a dtype.
package box

import (
	"cmp"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/zeebo/xxh3"
)

// A Box is a block of a tensor. It has at least one dimension, and is never changed.
type Box struct{ Start, Size []int64 }

// Whole returns the box that is all of a tensor.
func Whole(shape []int64) Box { return Box{make([]int64, len(shape)), shape} }

// Flat returns the starts and then the sizes.
func (b Box) Flat() []int64 { return slices.Concat(b.Start, b.Size) }

// Parse reads what Flat wrote, if that is a box within bounds.
func Parse(flat []int64, bounds Box) (Box, bool) {
	b := Box{flat[:len(flat)/2], flat[len(flat)/2:]}
	return b, len(flat) == 2*len(bounds.Size) && bounds.Contains(b)
}

func (b Box) clone() Box {
	flat := b.Flat()
	return Box{flat[:len(b.Start)], flat[len(b.Start):]}
}

func (b Box) end(dim int) int64 { return b.Start[dim] + b.Size[dim] }

// Bytes returns the volume.
func (b Box) Bytes() int64 { return product(b.Size) }

func product(sizes []int64) int64 {
	n := int64(1)
	for _, size := range sizes {
		n *= size
	}
	return n
}

// Hash is equal for equal boxes.
func (b Box) Hash() uint64 {
	var encoded []byte
	for d, start := range b.Start {
		encoded = binary.AppendVarint(binary.AppendVarint(encoded, start), b.Size[d])
	}
	return xxh3.Hash(encoded)
}

// Compare orders boxes by start, and then by size.
func Compare(a, b Box) int {
	return cmp.Or(slices.Compare(a.Start, b.Start), slices.Compare(a.Size, b.Size))
}

// Contains reports whether all of inner, which may be any numbers, is in b.
func (b Box) Contains(inner Box) bool {
	for d, start := range inner.Start {
		if start < b.Start[d] || inner.Size[d] < 0 || inner.Size[d] > b.end(d)-start {
			return false
		}
	}
	return true
}

// Overlaps reports whether two boxes share a byte.
func (b Box) Overlaps(other Box) bool {
	for d := range b.Start {
		if max(b.Start[d], other.Start[d]) >= min(b.end(d), other.end(d)) {
			return false
		}
	}
	return true
}

// Intersect returns what b shares with a box that overlaps it.
func (b Box) Intersect(other Box) Box {
	if other.Contains(b) {
		return b
	}
	shared := b.clone()
	for d := range b.Start {
		shared.Start[d] = max(b.Start[d], other.Start[d])
		shared.Size[d] = min(b.end(d), other.end(d)) - shared.Start[d]
	}
	return shared
}

// Subtract returns boxes that tile what is left of b without a box that overlaps it.
func (b Box) Subtract(other Box) (left []Box) {
	hole, rest := b.Intersect(other), b.clone()
	for d := range b.Start {
		for _, side := range [][2]int64{{b.Start[d], hole.Start[d]}, {hole.end(d), b.end(d)}} {
			if rest.Start[d], rest.Size[d] = side[0], side[1]-side[0]; rest.Size[d] > 0 {
				left = append(left, rest.clone())
			}
		}
		rest.Start[d], rest.Size[d] = hole.Start[d], hole.Size[d]
	}
	return left
}

// Chunks cuts b into boxes of at most limit bytes, each of them one run of a dense b.
// It yields what within has of each, in row-major order.
func (b Box) Chunks(limit int64, within Box) iter.Seq[Box] {
	return b.tiles(b.chunkShape(limit), within)
}

// ChunkFinder returns a function that says which of Chunks(limit, within) has a box, and
// how many bytes that chunk has. Within must be in b, and the box in one of those chunks.
func (b Box) ChunkFinder(limit int64, within Box) func(Box) (index int, bytes int64) {
	step := b.chunkShape(limit)
	return func(inner Box) (int, int64) {
		index, bytes := int64(0), int64(1)
		for d, origin := range b.Start {
			first, last, at := (within.Start[d]-origin)/step[d], (within.end(d)-1-origin)/step[d], (inner.Start[d]-origin)/step[d]
			start := origin + at*step[d]
			index = index*(last-first+1) + at - first
			bytes *= min(start+step[d], within.end(d)) - max(start, within.Start[d])
		}
		return int(index), bytes
	}
}

func (b Box) chunkShape(limit int64) []int64 {
	step := slices.Clone(b.Size)
	for d := 0; d < len(step) && product(step[d:]) > limit; d++ {
		step[d] = max(1, limit/product(step[d+1:]))
	}
	return step
}

// Siblings returns the boxes like part that tile b, part among them.
// If there are none, or more than most, it returns part alone.
func (b Box) Siblings(part Box, most int64) []Box {
	for d, size := range part.Size {
		if size == 0 || b.Size[d]%size != 0 || (part.Start[d]-b.Start[d])%size != 0 {
			return []Box{part}
		}
	}
	if b.Bytes()/part.Bytes() > most {
		return []Box{part}
	}
	return slices.Collect(b.tiles(part.Size, b))
}

// tiles lays a grid of steps over b, and yields what within has of each cell.
func (b Box) tiles(step []int64, within Box) iter.Seq[Box] {
	return func(yield func(Box) bool) {
		if !b.Overlaps(within) {
			return
		}
		within, cell := b.Intersect(within), b.clone()
		var walk func(d int) bool
		walk = func(d int) bool {
			if d == len(step) {
				return yield(cell.clone())
			}
			for at := within.Start[d]; at < within.end(d); at += cell.Size[d] {
				cell.Start[d], cell.Size[d] = at, min(step[d]-(at-b.Start[d])%step[d], within.end(d)-at)
				if !walk(d + 1) {
					return false
				}
			}
			return true
		}
		walk(0)
	}
}
