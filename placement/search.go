package placement

import (
	"fmt"
	"slices"
)

// maxSteps bounds the search. A step is one look at a bin for one bundle. Steps,
// unlike time, give the same answer on every machine.
const maxSteps = 1_000_000

// A search goes through the placements of a problem depth first, and keeps the
// one that best serves the strategy.
//
// It skips placements that differ from another only by a swap of equal bundles,
// equal nodes or equally full devices. Of each such family it visits the first
// in the order of bins and devices, so it misses no family.
type search struct {
	*problem
	queue []*shape // The shape of each bundle, in the order in which they are placed.
	steps int

	best       []move
	bestOpened int
	ideal      int // No placement opens a better number of bins.
}

// record keeps the problem's moves, which place every bundle, as the best so far.
func (s *search) record() {
	s.best, s.bestOpened = slices.Clone(s.moves), s.opened
}

// run reports whether the search came to its end within maxSteps.
func (s *search) run() bool {
	s.ideal = s.idealOpened()
	if s.settled() {
		return true
	}
	for _, shape := range s.hardestFirst() {
		for range shape.bundles {
			s.queue = append(s.queue, shape)
		}
	}
	s.descend(s.candidates(), 0)
	return s.steps <= maxSteps
}

// settled reports whether the best placement so far cannot be bettered. Of an
// idle cluster the only question is whether there is one.
func (s *search) settled() bool {
	return s.best != nil && (s.idle || s.strategy.strict() || s.bestOpened == s.ideal)
}

// idealOpened bounds the number of bins that a placement opens: from above for
// the strategies that spread, and from below for those that pack.
func (s *search) idealOpened() int {
	if s.strategy.spreads() {
		usable := 0
		for _, b := range s.bins {
			if b.load == 0 && s.usable(b) {
				usable++
			}
		}
		return min(usable, s.count)
	}
	fewest := 0
	for _, n := range s.total.needs {
		var have amount
		var fresh []amount
		for _, b := range s.bins {
			if b.load > 0 {
				have = have.plus(b.left[n.resource])
			} else {
				fresh = append(fresh, b.left[n.resource])
			}
		}
		slices.Sort(fresh)
		opened := 0
		for ; have < n.amount && opened < len(fresh); opened++ {
			have = have.plus(fresh[len(fresh)-1-opened])
		}
		fewest = max(fewest, opened)
	}
	return fewest
}

// usable reports whether b has room for any of the bundles.
func (p *problem) usable(b *bin) bool {
	return slices.ContainsFunc(p.shapes, func(s *shape) bool { return b.room(s) > 0 })
}

// candidates returns the bins worth trying, each linked to its twin. Of bins
// that are alike it keeps no more than there are bundles.
func (s *search) candidates() []*bin {
	var bins []*bin
	families := map[string][]*bin{}
	for _, b := range s.bins {
		if !s.usable(b) || s.strategy == StrictPack && b.room(s.total) == 0 {
			continue
		}
		if b.load == 0 {
			key := s.likeness(b)
			family := families[key]
			if len(family) == s.count {
				continue
			}
			if len(family) > 0 {
				b.twin = family[len(family)-1]
			}
			families[key] = append(family, b)
		}
		bins = append(bins, b)
	}
	return bins
}

// likeness is the same for bins that this problem cannot tell apart.
func (s *search) likeness(b *bin) string {
	key := fmt.Append(nil, b.left)
	if s.resources[0] == GPU {
		key = fmt.Append(key, b.whole, slices.Sorted(slices.Values(b.shared)))
	}
	for _, shape := range s.shapes {
		if shape.selector.match(b.labels) {
			key = append(key, 'y')
		} else {
			key = append(key, 'n')
		}
	}
	return string(key)
}

// descend tries each place for the next bundle, from bins[first] on. It reports
// whether the search should go on.
func (s *search) descend(bins []*bin, first int) bool {
	depth := len(s.moves)
	if !s.promising() {
		return true
	}
	if depth == s.count {
		s.record()
		return !s.settled()
	}
	shape := s.queue[depth]
	// Packing tries the bins in use before fresh ones, and spreading the reverse.
	for _, fresh := range [...]bool{s.strategy.spreads(), !s.strategy.spreads()} {
		if !fresh && s.strategy == StrictSpread {
			continue
		}
		for i := first; i < len(bins); i++ {
			if s.steps++; s.steps > maxSteps {
				return false
			}
			b := bins[i]
			if fresh != (b.load == 0) || fresh && b.twin != nil && b.twin.load == 0 || b.room(shape) == 0 {
				continue
			}
			next := 0
			if depth+1 < s.count && s.queue[depth+1] == shape {
				next = i
			}
			for _, device := range b.deviceChoices(shape) {
				s.push(move{shape, b, device})
				more := s.descend(bins, next)
				s.undoTo(depth)
				if !more {
					return false
				}
			}
		}
	}
	return true
}

// promising reports whether the moves so far can lead to a placement that the
// strategy allows, and that is better than the best.
func (s *search) promising() bool {
	switch {
	case s.strategy == StrictPack:
		return s.opened <= 1
	case s.best == nil:
		return true
	case s.strategy.spreads():
		return s.opened+s.count-len(s.moves) > s.bestOpened
	}
	return s.opened < s.bestOpened
}

var onlyNoDevice = []int{noDevice}

// deviceChoices returns the devices to try for s: one for each different free share.
func (b *bin) deviceChoices(s *shape) []int {
	if s.fraction == 0 {
		return onlyNoDevice
	}
	var choices []int
	for i, free := range b.shared {
		if free >= s.fraction && slices.Index(b.shared, free) == i {
			choices = append(choices, i)
		}
	}
	if b.whole > 0 {
		choices = append(choices, len(b.shared))
	}
	return choices
}
