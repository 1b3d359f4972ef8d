package placement

import (
	"cmp"
	"slices"
)

// An offer is a bin's room for one shape.
type offer struct {
	bin  *bin
	room int
}

// greedy places one shape after another and never goes back. It reports whether
// it placed them all. With a single shape it fails only if nothing fits, and
// uses the fewest or the most nodes that are possible.
func (p *problem) greedy() bool {
	shapes := p.hardestFirst()
	placeAll := func(place func(*shape) bool) bool {
		for _, s := range shapes {
			if !place(s) {
				p.undoTo(0)
				return false
			}
		}
		return true
	}
	// Shapes that must be mixed on each node defeat packing, and large shapes
	// defeat spreading, so where a strategy allows it each backs up the other.
	switch p.strategy {
	case StrictPack:
		return p.packInOne(shapes)
	case StrictSpread:
		return placeAll(p.spread)
	case Spread:
		return placeAll(p.spread) || placeAll(p.pack)
	}
	return p.keptBins == 0 && p.packInOne(shapes) || placeAll(p.pack) || placeAll(p.spread)
}

// offers returns the bins with room for s, best fit first: those that the group
// already uses, and the others.
func (p *problem) offers(s *shape) (used, fresh []offer) {
	for _, b := range p.bins {
		switch room := b.room(s); {
		case room == 0:
		case b.load > 0:
			used = append(used, offer{b, room})
		default:
			fresh = append(fresh, offer{b, room})
		}
	}
	if s.fraction > 0 {
		byDevice := func(a, b offer) int {
			_, x := a.bin.bestDevice(s)
			_, y := b.bin.bestDevice(s)
			return cmp.Compare(x, y)
		}
		slices.SortStableFunc(used, byDevice)
		slices.SortStableFunc(fresh, byDevice)
	}
	return used, fresh
}

// put places n bundles of shape s in a bin that has room for them.
func (p *problem) put(s *shape, b *bin, n int) {
	for range n {
		device, _ := b.bestDevice(s)
		p.push(move{s, b, device})
	}
}

// packInOne places every shape in the tightest bin that takes them all.
func (p *problem) packInOne(shapes []*shape) bool {
	used, fresh := p.offers(shapes[0])
	for _, o := range append(used, fresh...) {
		if o.bin.room(p.total) == 0 {
			continue
		}
		for _, s := range shapes {
			if o.bin.room(s) < len(s.bundles) {
				break
			}
			p.put(s, o.bin, len(s.bundles))
		}
		if len(p.moves) == p.count {
			return true
		}
		p.undoTo(0)
	}
	return false
}

// pack fills the bins that the group already uses, then as few others as it can.
func (p *problem) pack(s *shape) bool {
	rest := len(s.bundles)
	fill := func(offers []offer) {
		for _, o := range offers {
			n := min(rest, o.room)
			p.put(s, o.bin, n)
			rest -= n
		}
	}
	used, fresh := p.offers(s)
	fill(used)
	if rest > 0 {
		fill(fewest(fresh, rest))
	}
	return rest == 0
}

// fewest chooses as few offers as will hold n bundles, or nil if all of them
// will not. It goes through the offers in order, and takes each one with which
// that number is still enough, so the choice is also the best fit.
func fewest(offers []offer, n int) []offer {
	bySize := make([]int, len(offers))
	for i := range bySize {
		bySize[i] = i
	}
	slices.SortStableFunc(bySize, func(i, j int) int { return cmp.Compare(offers[j].room, offers[i].room) })

	// Start from the largest offers. They have spare room, which pays for
	// swapping the smallest of them for an offer that fits better.
	const candidate, shortlisted, chosen = 0, 1, 2
	state := make([]int, len(offers))
	count, spare := 0, -n
	for ; spare < 0; count++ {
		if count == len(offers) {
			return nil
		}
		state[bySize[count]] = shortlisted
		spare += offers[bySize[count]].room
	}
	choice := make([]offer, 0, count)
	smallest := count - 1
	for i := 0; len(choice) < count; i++ {
		if state[i] == candidate {
			for state[bySize[smallest]] != shortlisted {
				smallest--
			}
			cost := offers[bySize[smallest]].room - offers[i].room
			if cost > spare {
				continue
			}
			spare -= cost
			state[bySize[smallest]] = candidate
		}
		state[i] = chosen
		choice = append(choice, offers[i])
	}
	// The bin that is left part empty should hold the last ranks.
	slices.SortFunc(choice, func(a, b offer) int {
		return cmp.Or(cmp.Compare(a.room, b.room), cmp.Compare(a.bin.name, b.bin.name))
	})
	return choice
}

// spread gives one bundle to each bin that has none. Unless the strategy is
// strict, it then raises the least loaded bins together.
func (p *problem) spread(s *shape) bool {
	rest := len(s.bundles)
	used, fresh := p.offers(s)
	if p.strategy == StrictSpread {
		if len(fresh) < rest {
			return false
		}
		used = nil
	}
	slices.SortStableFunc(used, func(a, b offer) int { return cmp.Compare(a.bin.load, b.bin.load) })
	level := fresh // The bins with room whose load is the least.
	for rest > 0 {
		for len(used) > 0 && (len(level) == 0 || used[0].bin.load <= level[0].bin.load) {
			level, used = append(level, used[0]), used[1:]
		}
		if len(level) == 0 {
			return false
		}
		for i := range min(rest, len(level)) {
			p.put(s, level[i].bin, 1)
			level[i].room--
			rest--
		}
		level = slices.DeleteFunc(level, func(o offer) bool { return o.room == 0 })
	}
	return true
}
