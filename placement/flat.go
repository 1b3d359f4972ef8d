package placement

import (
	"cmp"
	"maps"
	"slices"
)

// A solution gives each unit a node.
type solution struct {
	cost  cost
	stays []stay
}

// nodes returns the names of those that it uses.
func (s *solution) nodes() map[string]bool {
	names := make(map[string]bool, len(s.stays))
	for _, st := range s.stays {
		names[st.name] = true
	}
	return names
}

// A stay is the units on one node.
type stay struct {
	*account
	units []*part
}

// A share is how many units of each lot a node takes.
type share struct {
	*account
	counts []tally // In order of lot, and none of them 0.
}

type tally struct{ lot, count int }

// maxCoverSteps is the most work for which a cover replaces the bounded search. No request of exactBundles needs more.
const maxCoverSteps = exactBundles * 531_441

// flat places units that no domain binds, or returns nil.
func (p *problem) flat(units []*part, nodes *scope) *solution {
	if !p.spend(len(units)) {
		return nil
	}
	lots := lotsOf(units)
	b, coverable := newBlocks(sizesOf(lots), 1<<exactBundles)
	small := cover{p, b, lots, nodes}
	// A few units are placed through the index alone, and so are those for which the first try is the best.
	// Equal ones in a small domain are quicker to place greedily, which is exact too.
	if len(units) <= exactBundles && (len(lots) > 1 || nodes == p.cluster.open || nodes.depth() > 6) {
		if shares := small.atOnce(); shares != nil {
			return p.solution(lots, shares)
		} else if b.all() < 64 {
			return p.solution(lots, small.inFull())
		}
	}
	if len(units) > exactBundles {
		if shares, sure := p.onShortlist(lots, nodes); sure {
			return p.solution(lots, shares)
		}
	}
	k := p.newPacking(lots, nodes)
	switch {
	case k == nil:
		p.doubts++
		return nil
	case k.flaw() != nil:
		return nil
	case len(units) <= exactBundles && len(lots) > 1:
		return p.solution(lots, small.inFull())
	}
	s := &search{packing: k}
	if k.greedy() {
		s.record()
	}
	k.undoTo(0)
	switch {
	case len(lots) == 1 || s.settled(): // For equal units the greedy pass is exact.
	case p.steps > p.lastStep:
		p.doubts++
	case coverable && b.pairs()*min(len(units), len(k.bins)) <= maxCoverSteps:
		return p.solution(lots, small.inFull())
	default:
		s.run()
	}
	return p.solution(lots, s.best)
}

// A cover places few enough units that each block of them can be offered to the nodes.
type cover struct {
	*problem
	blocks
	lots  []lot
	nodes *scope
}

// atOnce tries what the strategy likes best: all on one node, or each on its own.
func (c cover) atOnce() []share {
	parts := c.size(c.all())
	if c.strategy.spreads() {
		shares := c.with(c.strides[:len(c.lots)], parts)
		if slices.ContainsFunc(shares, func(s share) bool { return c.loads[s.machine] > 0 }) {
			return nil
		}
		return shares
	} else if len(c.loads) > 0 {
		return nil
	}
	return c.with([]int{c.all()}, 1)
}

// inFull is exact. If the best placement is on k nodes, then each of its blocks can be on
// one of the k best nodes for that block, so no others are asked.
func (c cover) inFull() []share {
	parts, every := c.size(c.all()), upTo(c.all() + 1)[1:]
	if c.strategy == StrictSpread {
		return c.with(c.strides[:len(c.lots)], parts)
	}
	for depth := 2; depth < parts && !c.strategy.spreads() && len(c.loads) == 0; depth *= 2 {
		if shares := c.with(every, depth); shares != nil && len(shares) <= depth {
			return shares
		}
	}
	return c.with(every, parts)
}

// with asks the best few nodes for each of some blocks, which are ascending.
func (c cover) with(some []int, depth int) (shares []share) {
	parts, used := c.size(c.all()), c.used(c.nodes)
	refused, bids := make([]bool, c.all()+1), map[*account][]bid{}
	for _, block := range some {
		if refused[block] = c.hopeless(block, refused); refused[block] {
			continue
		}
		s := together(c.lots, talliesOf(c.counts(block)))
		hosts := c.hosts(c.nodes, used, s, min(depth, parts-c.size(block)+1))
		for _, a := range hosts {
			bids[a] = append(bids[a], bid{block, c.price(a, s)})
		}
		if refused[block] = len(hosts) == 0; refused[block] && c.size(block) == 1 {
			return nil
		}
	}
	accounts := slices.SortedFunc(maps.Keys(bids), (*account).compare)
	bidders := make([][]bid, len(accounts))
	for i, a := range accounts {
		bidders[i] = bids[a]
	}
	for d := c.cheapest(c.effort, bidders); d != nil && d.before != nil; d = d.before {
		shares = append(shares, share{accounts[d.bidder], talliesOf(c.counts(d.block))})
	}
	return shares
}

// used returns the nodes that have kept bundles and may take more, the best first.
func (p *problem) used(nodes *scope) (used []*account) {
	if len(p.loads) == 0 || p.strategy == StrictSpread {
		return nil
	}
	if nodes == p.cluster.open {
		for m := range p.loads {
			if a := p.cluster.byName.get(m.name); a != nil && !a.draining {
				used = append(used, a)
			}
		}
		slices.SortFunc(used, (*account).compare)
	} else {
		for a := range nodes.all() {
			if p.loads[a.machine] > 0 {
				used = append(used, a)
			}
		}
	}
	if p.strategy.spreads() {
		slices.SortStableFunc(used, func(a, b *account) int { return cmp.Compare(p.loads[a.machine], p.loads[b.machine]) })
	}
	return used
}

// hosts returns the best n fresh nodes that take s, and the best n of the used ones.
func (p *problem) hosts(nodes *scope, used []*account, s *shape, n int) (hosts []*account) {
	g, fraction := p.cluster.traits.gate(s), s.smallestCut().size
	if names := s.namedNodes(); names != nil && nodes == p.cluster.open {
		nodes = nil
		for _, name := range names {
			if a := p.cluster.byName.get(name); a != nil && !a.draining {
				nodes = nodes.with(a)
			}
		}
	}
	// A fraction first looks for a device that is shared already.
	for _, shared := range slices.Compact([]amount{fraction, 0}) {
		g.least.shared = shared
		for a := range nodes.where(g.passes) {
			if len(hosts) == n || !p.spend(1) {
				break
			}
			if (shared == fraction || a.most.shared < fraction) && p.loads[a.machine] == 0 && p.takes(a, s) {
				if hosts = append(hosts, a); len(hosts) == n {
					break
				}
			}
		}
	}
	n += len(hosts)
	for _, a := range used {
		if len(hosts) < n && p.spend(1) && p.takes(a, s) {
			hosts = append(hosts, a)
		}
	}
	return hosts
}

func talliesOf(counts []int) (tallies []tally) {
	for lot, count := range counts {
		if count > 0 {
			tallies = append(tallies, tally{lot, count})
		}
	}
	return tallies
}

// together returns so many units of each lot as one shape.
func together(lots []lot, tallies []tally) *shape {
	if len(tallies) == 1 && tallies[0].count == 1 {
		return lots[tallies[0].lot].shape()
	}
	var h heap
	for _, t := range tallies {
		h.add(lots[t.lot].shape(), t.count)
	}
	return h.sum()
}
