package placement

import (
	"cmp"
	"maps"
	"slices"
)

// unknownHolder holds what a Node's Available left out.
const unknownHolder = "other work"

// holders says who holds a resource in the given bins, the largest first, as in
// `job "eval" holds 2`. It returns "" if nobody does.
func (p *problem) holders(bins []*bin, resource string, format func(amount, string) string) string {
	if p.idle {
		return ""
	}
	held := map[string]amount{}
	for _, b := range bins {
		unexplained := b.total[resource] - b.free[resource]
		for h := range b.holds {
			holder := cmp.Or(h.group.holder, unknownHolder)
			held[holder] = held[holder].plus(h.need[resource])
			unexplained -= h.need[resource]
		}
		held[unknownHolder] = held[unknownHolder].plus(unexplained)
	}
	maps.DeleteFunc(held, func(_ string, a amount) bool { return a == 0 })
	holders := slices.SortedFunc(maps.Keys(held), func(a, b string) int {
		return cmp.Or(cmp.Compare(held[b], held[a]), cmp.Compare(a, b))
	})
	for i, holder := range holders {
		holders[i] += " holds " + format(held[holder], resource)
	}
	return shortList(holders)
}

// inTheWay names, as an aside, who holds the resource that most often keeps a
// node from taking more bundles of shape s.
func (p *problem) inTheWay(s *shape) string {
	blocked := make([][]*bin, len(p.resources))
	for _, b := range p.matching(s) {
		room := b.room(s)
		if idle := newBin(b.account, p.resources, true).room(s); idle == room || p.strategy == StrictSpread && room > 0 {
			continue
		}
		n, _ := p.scarcest(b, s)
		blocked[n.resource] = append(blocked[n.resource], b)
	}
	worst := 0
	for i := range blocked {
		if len(blocked[i]) > len(blocked[worst]) {
			worst = i
		}
	}
	return aside(p.holders(blocked[worst], p.resources[worst], amount.phrase))
}

// heldInAll names, as an aside, who holds the first requested resource that is held.
func (p *problem) heldInAll() string {
	for _, resource := range p.resources {
		if holders := p.holders(p.bins, resource, amount.phrase); holders != "" {
			return aside(holders)
		}
	}
	return ""
}
