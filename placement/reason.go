package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/internal/yamlfile"
)

// disprove looks for a simple proof that the problem has no solution, and
// returns it as a reason, or "". The proofs that point at one bundle come first.
func (p *problem) disprove() string {
	if p.strategy == StrictSpread && len(p.bins) < p.count {
		return fmt.Sprintf("STRICT_SPREAD needs %s, one for each bundle; the cluster has %d",
			plural(p.count+p.keptBins, "node"), len(p.bins)+p.keptBins)
	}
	for _, s := range p.shapes {
		if s.homes == 0 {
			return p.homeless(s)
		}
	}
	if p.strategy == StrictPack {
		return p.noSingleNode()
	}
	for _, s := range p.shapes {
		if p.strategy == StrictSpread && s.homes < len(s.bundles) {
			return fmt.Sprintf("STRICT_SPREAD needs %s with %v each, for %s; only %s%s can take one%s",
				plural(len(s.bundles), "node"), p.describe(s), listBundles(s.bundles), plural(s.homes, "node"), p.scope(s), p.inTheWay(s))
		}
		if s.room < len(s.bundles) {
			return fmt.Sprintf("%s need %v each; the nodes%s have room for %d of the %d%s",
				listBundles(s.bundles), p.describe(s), p.scope(s), s.room, len(s.bundles), p.inTheWay(s))
		}
	}
	for _, n := range p.total.needs {
		var have amount
		for _, b := range p.bins {
			have = have.plus(b.left[n.resource])
		}
		if resource := p.resources[n.resource]; have < n.amount {
			return fmt.Sprintf("the bundles need %s in all; the nodes have %s%s%s",
				n.amount.phrase(resource), have.shortOf(n.amount, resource), p.free(), aside(p.holders(p.bins, resource, amount.figure)))
		}
	}
	return ""
}

// homeless explains why no bin can take a bundle of shape s.
func (p *problem) homeless(s *shape) string {
	subject := fmt.Sprintf("bundle %d", s.bundles[0])
	bins := p.matching(s)
	if len(bins) == 0 {
		return fmt.Sprintf("%s needs a node with %v; %s", subject, s.selector, p.unmatched(s.selector))
	}
	for _, n := range s.needs {
		resource := p.resources[n.resource]
		if !slices.ContainsFunc(p.bins, func(b *bin) bool { return b.total[resource] > 0 }) {
			return fmt.Sprintf("%s needs %s; no node%s has any%s", subject, n.amount.phrase(resource), p.scope(&shape{}), p.otherResources(resource))
		}
	}
	return p.nearestMiss(subject, s, bins)
}

// noSingleNode explains why no one node can take the whole group, if that is plain.
func (p *problem) noSingleNode() string {
	bins := slices.DeleteFunc(slices.Clone(p.bins), func(b *bin) bool {
		return slices.ContainsFunc(p.shapes, func(s *shape) bool { return !s.selector.match(b.labels) })
	})
	if len(bins) == 0 {
		return "STRICT_PACK needs one node that matches the label selectors of all the bundles; there is none"
	}
	if slices.ContainsFunc(bins, func(b *bin) bool { return b.room(p.total) > 0 }) {
		return ""
	}
	return p.nearestMiss("the group (STRICT_PACK)", p.total, bins)
}

// nearestMiss names the bin that comes nearest to taking s. None of them can.
func (p *problem) nearestMiss(subject string, s *shape, bins []*bin) string {
	place := "one node"
	if s == p.total && len(bins) < len(p.bins) {
		place = "one matching node"
	}
	for _, n := range s.needs {
		resource := p.resources[n.resource]
		most := slices.MaxFunc(bins, func(a, b *bin) int { return cmp.Compare(p.supply(a, s, n), p.supply(b, s, n)) })
		if p.supply(most, s, n) >= n.amount {
			continue
		}
		if resource == GPU && s.fraction > 0 {
			place = "one GPU"
			if p.scope(s) != "" {
				place += " of a node"
			}
		}
		return fmt.Sprintf("%s needs %s; the most%s on %s%s is %s%s", subject, n.amount.phrase(resource), p.free(), place, p.scope(s),
			p.supply(most, s, n).shortOf(n.amount, resource), aside(most.name, p.holders([]*bin{most}, resource, amount.figure)))
	}
	// Each amount is to be had somewhere, but not all in one place.
	nearest := slices.MaxFunc(bins, func(a, b *bin) int {
		_, x := p.scarcest(a, s)
		_, y := p.scarcest(b, s)
		return cmp.Compare(x, y)
	})
	n, _ := p.scarcest(nearest, s)
	resource := p.resources[n.resource]
	return fmt.Sprintf("%s needs %v on %s%s; the nearest is %s, with %s%s%s", subject, p.describe(s), place, p.scope(s),
		nearest.name, p.supply(nearest, s, n).phrase(resource), p.free(), aside(p.holders([]*bin{nearest}, resource, amount.figure)))
}

// supply returns how much of a need of s one bundle could get in b.
func (p *problem) supply(b *bin, s *shape, n need) amount {
	switch {
	case p.resources[n.resource] != GPU || s == p.total:
		return b.left[n.resource]
	case s.whole > 0 || b.whole > 0 || len(b.shared) == 0:
		return amount(b.whole) * one
	}
	return slices.Max(b.shared)
}

// scarcest returns the need of s that b meets least, and the part that it meets.
func (p *problem) scarcest(b *bin, s *shape) (scarcest need, met float64) {
	for i, n := range s.needs {
		if part := float64(p.supply(b, s, n)) / float64(n.amount); i == 0 || part < met {
			scarcest, met = n, part
		}
	}
	return scarcest, met
}

// unmatched says what the nodes have in place of the labels that are wanted.
func (p *problem) unmatched(selector terms) string {
	if p.keptBins > 0 && p.strategy.strict() {
		return "no node" + p.scope(&shape{}) + " matches"
	}
	for _, t := range selector {
		if slices.ContainsFunc(p.bins, func(b *bin) bool { return t.matches(b.labels) }) {
			continue
		}
		keys, values := map[string]bool{}, map[string]bool{}
		for _, b := range p.bins {
			for key, value := range b.labels {
				keys[key] = true
				if key == t.key {
					values[value] = true
				}
			}
		}
		switch {
		case len(keys) == 0:
			return "no node has labels"
		case len(values) == 0:
			return fmt.Sprintf("no node has the label %q; %s", t.key, yamlfile.Suggest(t.key, slices.Sorted(maps.Keys(keys)), "labels"))
		}
		return fmt.Sprintf("the nodes have %s %s", t.key, shortList(slices.Sorted(maps.Keys(values))))
	}
	return "no node matches all of these at once"
}

// otherResources suggests what may have been meant by a resource that no node has.
func (p *problem) otherResources(resource string) string {
	known := map[string]bool{}
	for _, b := range p.bins {
		for name := range b.total {
			known[name] = true
		}
	}
	if slices.Contains(builtIn, resource) || len(known) == 0 || p.keptBins > 0 {
		return ""
	}
	return "; " + yamlfile.Suggest(resource, resourceNames(known), "resources")
}

func (p *problem) noArrangement() string {
	where := "the nodes" + p.scope(&shape{})
	if p.strategy.strict() {
		where += " under " + string(p.strategy)
	}
	return fmt.Sprintf("the %d bundles fit one by one, but no arrangement fits them all on %s%s", p.count, where, p.heldInAll())
}

func (p *problem) undecided() string {
	return fmt.Sprintf("the search for a placement of %s in %d shapes reached its limit; one may exist, and is easier to find with more free room or fewer shapes%s",
		plural(p.count, "bundle"), len(p.shapes), p.heldInAll())
}

func (p *problem) matching(s *shape) []*bin {
	return slices.DeleteFunc(slices.Clone(p.bins), func(b *bin) bool { return !s.selector.match(b.labels) })
}

// scope qualifies the word "node" with whatever limits the choice for s.
func (p *problem) scope(s *shape) string {
	var scope string
	if len(s.selector) > 0 {
		scope = " with " + s.selector.String()
	}
	switch {
	case p.keptBins > 0 && p.strategy == StrictSpread:
		scope += " that the group does not use yet"
	case p.keptBins > 0 && p.strategy == StrictPack:
		scope += " that the group already uses"
	}
	return scope
}

// free qualifies an amount. On an idle cluster, amounts are all that there is.
func (p *problem) free() string {
	if p.idle {
		return ""
	}
	return " free"
}

func (p *problem) describe(s *shape) Resources {
	needs := amounts{}
	for _, n := range s.needs {
		needs[p.resources[n.resource]] = n.amount
	}
	return needs.resources()
}
