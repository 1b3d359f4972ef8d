package plan

import (
	"cmp"
	"slices"
)

// A Placed is a tensor of a checked grid, at an address.
type Placed struct {
	Grid    *Grid
	Address int64
}

// Overlap finds two tensors that have a byte in common. Tensors may interleave without that.
func Overlap(tensors []Placed) (a, b int, found bool) {
	lattices := map[*Grid]lattice{}
	order := make([]int, len(tensors))
	for i, t := range tensors {
		if order[i] = i; lattices[t.Grid].row == 0 {
			lattices[t.Grid] = t.Grid.lattice()
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(tensors[a].Address, tensors[b].Address) })
	for i, a := range order {
		first := lattices[tensors[a].Grid]
		extent := first.extent()
		for _, b := range order[i+1:] {
			distance := tensors[b].Address - tensors[a].Address
			if distance >= extent {
				break
			}
			if collide(first, lattices[tensors[b].Grid], distance) {
				return min(a, b), max(a, b), true
			}
		}
	}
	return 0, 0, false
}

// collide reports whether a, at address 0, and b, at a distance, have a byte in common.
func collide(a, b lattice, distance int64) bool {
	if distance >= a.extent() || -distance >= b.extent() {
		return false
	}
	if len(a.axes) == 0 && len(b.axes) == 0 {
		return true
	}
	if len(a.axes) == 0 || len(b.axes) > 0 && b.axes[0].stride > a.axes[0].stride {
		return collide(b, a, -distance)
	}
	// Try each step of a's outermost axis that b reaches. Where b steps alike,
	// only the difference of their indices matters.
	outer, lowest := a.axes[0], int64(0)
	a.axes = a.axes[1:]
	if len(b.axes) > 0 && b.axes[0].stride == outer.stride {
		lowest, b.axes = 1-b.axes[0].count, b.axes[1:]
	}
	for i := max(lowest, distance/outer.stride-1); i < outer.count && i*outer.stride < distance+b.extent(); i++ {
		if collide(a, b, distance-i*outer.stride) {
			return true
		}
	}
	return false
}
