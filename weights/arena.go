package weights

import (
	"fmt"
	"math"

	"github.com/muster/muster/transport"
)

// alignment suits the widest vector loads.
const alignment = 64

// An arena is one allocation that holds a whole set of tensors.
type arena struct {
	*transport.Buffer
	tensors []Tensor // In order of name.
	offsets []int64
}

// newArena makes room for tensors like these, whose Data it ignores.
func newArena(like []Tensor) (*arena, error) {
	a := &arena{tensors: make([]Tensor, len(like)), offsets: make([]int64, len(like))}
	sizes := make([]int64, len(like))
	var end int64
	for i, t := range like {
		size, err := t.DType.Size(t.Shape...)
		if err != nil {
			return nil, fmt.Errorf("tensor %q: %w", t.Name, err)
		}
		if size > math.MaxInt64-alignment-end {
			return nil, fmt.Errorf("tensor %q: the total size overflows", t.Name)
		}
		a.offsets[i], sizes[i] = end, size
		end += (size + alignment - 1) &^ (alignment - 1)
	}
	var err error
	if a.Buffer, err = transport.Alloc(end); err != nil {
		return nil, err
	}
	for i, t := range like {
		t.Data = a.Bytes()[a.offsets[i]:][:sizes[i]:sizes[i]]
		a.tensors[i] = t
	}
	return a, nil
}

// free does nothing to a nil arena.
func (a *arena) free() {
	if a != nil {
		a.Free()
	}
}
