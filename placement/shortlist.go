package placement

import (
	"maps"
	"slices"
)

// shortlistRatio is how many nodes there must be, for each unit and each lot, before a shortlist is quicker than a pass over them all.
const shortlistRatio = 4

// onShortlist places units without a pass over all nodes. It is sure of its answer, which
// may be nil, only if that pass would find none with a better number of nodes.
func (p *problem) onShortlist(lots []lot, nodes *scope) (shares []share, sure bool) {
	units := 0
	for _, l := range lots {
		units += len(l)
	}
	if p.thorough || nodes.len() < shortlistRatio*units*len(lots) {
		return nil, false
	}
	k := p.newPacking(lots, p.shortlist(lots, units, nodes))
	switch {
	case k == nil:
		return nil, false
	case k.flaw() != nil:
		return nil, true
	}
	// Each lot's roomiest nodes are on the list, but not those with the most of some resource, so only the lots give a bound.
	ideal := units
	if !p.strategy.spreads() {
		ideal = (&search{packing: k}).fewestForPiles()
	}
	if !k.greedy() {
		return nil, len(lots) == 1
	}
	return k.shares(), len(lots) == 1 || k.opened == ideal
}

// shortlist returns the nodes that a greedy pass may choose. If the units fit at all they fit on these,
// since each lot has all the nodes that take it, or one for every unit.
func (p *problem) shortlist(lots []lot, units int, nodes *scope) *scope {
	listed := map[*account]bool{}
	list := func(accounts []*account) []*account {
		for _, a := range accounts {
			listed[a] = true
		}
		return accounts
	}
	list(p.used(nodes))
	var all []tally
	for i, l := range lots {
		all = append(all, tally{i, len(l)})
		// Packing takes the first nodes that have some least room, and needs only so many of those.
		for room, most := 1, units; room <= len(l); most = (len(l) + room - 1) / room {
			hosts := list(p.hosts(nodes, nil, together(lots, []tally{{i, room}}), most))
			if len(hosts) == 0 || p.strategy.spreads() {
				break
			}
			least := len(l)
			for _, a := range hosts {
				least = min(least, p.roomOn(a, l.shape(), len(l)))
			}
			room = max(room, least) + 1
		}
	}
	if !p.strategy.spreads() {
		list(p.hosts(nodes, nil, together(lots, all), 1))
	}
	return treeOf(slices.SortedFunc(maps.Keys(listed), (*account).compare))
}
