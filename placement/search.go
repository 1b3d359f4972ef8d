package placement

import (
	"fmt"
	"slices"
)

// A search goes through the placements of a packing depth first, and keeps the
// one that best serves the strategy. A step is one look at a bin for one unit.
//
// It skips placements that differ from another only by a swap of equal units or
// equal nodes. Of each such family it visits the first in the order of bins, so
// it misses no family.
type search struct {
	*packing
	queue  []*pile // The pile of each unit, in the order in which they are placed.
	giveUp int     // The step at which to.

	best       []share
	bestOpened int
	ideal      *int // No placement opens a better number of bins.
}

// record keeps the packing's moves, which place every unit, as the best so far.
func (s *search) record() { s.best, s.bestOpened = s.shares(), s.opened }

func (s *search) run() {
	for _, pile := range s.hardestFirst() {
		for range pile.units {
			s.queue = append(s.queue, pile)
		}
	}
	s.giveUp = s.steps + maxSearchSteps
	if s.descend(s.candidates(), 0); s.steps > s.giveUp {
		s.doubts++
	}
}

// settled reports whether the best placement so far cannot be bettered. Its first call must find no move made.
func (s *search) settled() bool {
	if s.ideal == nil {
		s.ideal = new(s.idealOpened())
	}
	return s.best != nil && (s.strategy.strict() || s.bestOpened == *s.ideal)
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
	fewest := s.fewestForPiles()
	for _, n := range s.total.needs {
		fewest = max(fewest, s.fewestFor(n.amount, func(b *bin) amount { return b.has(n.resource) }))
	}
	return fewest
}

// fewestForPiles returns how many bins must be opened for the most demanding pile alone.
func (s *search) fewestForPiles() (fewest int) {
	for _, pile := range s.hardestFirst()[:min(len(s.piles), exactBundles)] {
		fewest = max(fewest, s.fewestFor(amount(len(pile.units)), func(b *bin) amount { return amount(s.room(b, pile)) }))
	}
	return fewest
}

// fewestFor returns how many bins must be opened before they have enough of something.
func (s *search) fewestFor(want amount, has func(*bin) amount) (opened int) {
	var have amount
	var fresh []amount
	for _, b := range s.bins {
		if b.load > 0 {
			have = have.plus(has(b))
		} else {
			fresh = append(fresh, has(b))
		}
	}
	slices.Sort(fresh)
	for ; have < want && opened < len(fresh); opened++ {
		have = have.plus(fresh[len(fresh)-1-opened])
	}
	return opened
}

// usable reports whether b has room for any of the units.
func (k *packing) usable(b *bin) bool {
	return slices.ContainsFunc(k.piles, func(s *pile) bool { return b.room(k.effort, s.shape, 1) > 0 })
}

// candidates returns the bins worth trying, each linked to its twin. Of bins
// that are alike it keeps no more than there are units.
func (s *search) candidates() []*bin {
	var bins []*bin
	families := map[string][]*bin{}
	for _, b := range s.bins {
		if !s.usable(b) {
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

// likeness is the same for bins that this packing cannot tell apart.
func (s *search) likeness(b *bin) string {
	var key []byte
	for _, n := range s.total.needs {
		var shares []amount
		for _, d := range b.devices {
			if share := d.usable(n.resource); share > 0 {
				shares = append(shares, share)
			}
		}
		slices.Sort(shares)
		key = fmt.Append(key, b.has(n.resource), shares)
	}
	for _, pile := range s.piles {
		if pile.admits(b.machine) {
			key = append(key, 'y')
		} else {
			key = append(key, 'n')
		}
	}
	return string(key)
}

// descend tries each place for the next unit, from bins[first] on. It reports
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
	pile := s.queue[depth]
	// Packing tries the bins in use before fresh ones, and spreading the reverse.
	for _, fresh := range [...]bool{s.strategy.spreads(), !s.strategy.spreads()} {
		if !fresh && s.strategy == StrictSpread {
			continue
		}
		for i := first; i < len(bins); i++ {
			if !s.spend(1) || s.steps > s.giveUp {
				return false
			}
			b := bins[i]
			if fresh != (b.load == 0) || fresh && b.twin != nil && b.twin.load == 0 || b.room(s.effort, pile.shape, 1) == 0 {
				continue
			}
			next := 0
			if depth+1 < s.count && s.queue[depth+1] == pile {
				next = i
			}
			s.push(move{pile, b, 1})
			more := s.descend(bins, next)
			s.undoTo(depth)
			if !more {
				return false
			}
		}
	}
	return true
}

// promising reports whether the moves so far can lead to a placement that is better than the best.
func (s *search) promising() bool {
	switch {
	case s.best == nil:
		return true
	case s.strategy.spreads():
		return s.opened+s.count-s.placed > s.bestOpened
	}
	return s.opened < s.bestOpened
}
