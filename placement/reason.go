package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/internal/spec/yamlfile"
	"github.com/muster/muster/internal/wording"
)

// An explainer says why a packing has no solution.
type explainer struct {
	*packing
	idle bool // Whether the bins have nothing on them.
}

// explain says why a task is not placed on c, which is proven or not.
func (e *effort) explain(c cluster, t task, proven, idle bool) string {
	if c.byName.root == nil {
		return "the cluster has no nodes; start one with `muster-node --join ADDRESS`"
	}
	p := newProblem(e, c, t, t.required(), always)
	lots := lotsOf(unitsOf(p.parts))
	if c.open == nil {
		return "no node takes new work" + e.draining(c, lots)
	}
	k := p.newPacking(lots, c.open)
	if k == nil {
		return fmt.Sprintf("no placement was tried: the bundles have %s, and the limit on shapes times nodes is 16,777,216; make more bundles equal", wording.Count(len(lots), "shape"))
	}
	x := explainer{k, idle}
	var reason string
	if f := k.flaw(); f != nil {
		reason = x.flawed(f)
	} else if !proven {
		reason = x.undecided()
	} else if reason = x.noDomain(p.parts, c.open); reason == "" {
		reason = x.noArrangement(c, t)
	}
	return reason + e.draining(c, lots)
}

// draining names the nodes that would take some bundle, were they not draining.
func (e *effort) draining(c cluster, lots []lot) string {
	var names []string
	for a := range c.byName.values() {
		if a.draining && (c.open == nil || slices.ContainsFunc(lots, func(l lot) bool { return e.takes(a, l.shape()) })) {
			names = append(names, a.name)
		}
	}
	switch len(names) {
	case 0:
		return ""
	case 1:
		return "; node " + names[0] + " is draining"
	}
	return "; the nodes " + shortList(names) + " are draining"
}

func (x explainer) flawed(f *flaw) string {
	switch s := f.pile; {
	case f.need.resource != "":
		resource := f.need.resource
		return fmt.Sprintf("the bundles need %s in all; the nodes have %s%s%s",
			f.need.amount.phrase(resource), f.have.shortOf(f.need.amount, resource), x.free(), aside(x.holders(x.bins, resource, amount.figure)))
	case s == nil:
		return fmt.Sprintf("STRICT_SPREAD needs %s, one for each bundle; the cluster has %d", wording.Count(x.count+len(x.loads), "node"), len(x.bins)+len(x.loads))
	case s.homes == 0:
		return x.homeless(s)
	case x.strategy == StrictSpread:
		return fmt.Sprintf("STRICT_SPREAD needs %s with %v each, for %s; only %s%s can take one%s",
			wording.Count(len(s.units), "node"), s.resources(), listBundles(bundlesOf(s.units)), wording.Count(s.homes, "node"), x.scope(s.shape), x.inTheWay(s))
	case s.size > 1:
		return fmt.Sprintf("%s need %v on one node for each run of %d; the nodes%s have room for %d of the %d runs%s",
			listBundles(bundlesOf(s.units)), s.resources(), s.size, x.scope(s.shape), s.room, len(s.units), x.inTheWay(s))
	default:
		return fmt.Sprintf("%s need %v each; the nodes%s have room for %d of the %d%s",
			listBundles(bundlesOf(s.units)), s.resources(), x.scope(s.shape), s.room, len(s.units), x.inTheWay(s))
	}
}

func bundlesOf(parts []*part) (bundles []int) {
	for _, part := range parts {
		bundles = append(bundles, part.bundles...)
	}
	slices.Sort(bundles)
	return bundles
}

// subject names a part.
func (x explainer) subject(p *part) string {
	switch {
	case len(p.bundles) == 1:
		return listBundles(p.bundles)
	case x.strategy == StrictPack:
		return "the group (STRICT_PACK)"
	}
	return "the run of " + listBundles(p.bundles)
}

// homeless explains why no bin can take a unit of s.
func (x explainer) homeless(s *pile) string {
	subject := x.subject(s.units[0])
	bins := admitting(x.bins, s.shape)
	if len(bins) == 0 {
		return fmt.Sprintf("%s needs a node%s; %s", subject, x.scope(s.shape), x.unmatched(s.shape))
	}
	for _, n := range s.needs {
		if !slices.ContainsFunc(x.bins, func(b *bin) bool { return slices.Contains(b.resources, n.resource) }) {
			return fmt.Sprintf("%s needs %s; no node%s has any%s", subject, n.amount.phrase(n.resource), x.scope(&shape{}), x.otherResources(n.resource))
		}
	}
	return x.nearestMiss(subject, s.shape, bins)
}

// nearestMiss names the bin that comes nearest to taking s. None of them can.
func (x explainer) nearestMiss(subject string, s *shape, bins []*bin) string {
	place := "one node"
	// A node that could never take s is no near miss, and nothing on it is in the way.
	all := bins
	if large := slices.DeleteFunc(slices.Clone(bins), func(b *bin) bool { return b.capacity(s) == 0 }); len(large) > 0 {
		bins = large
	}
	for _, n := range s.needs {
		most := mostOf(bins, s, n)
		if most.supply(s, n) >= n.amount {
			continue
		}
		if mostOf(all, s, n).supply(s, n) > most.supply(s, n) {
			place = "one large enough node"
		} else if isAccelerator(n.resource) && s.size == 1 && n.amount < one {
			place = "one " + n.resource
			if x.scope(s) != "" {
				place += " of a node"
			}
		}
		return fmt.Sprintf("%s needs %s; the most%s on %s%s is %s%s", subject, n.amount.phrase(n.resource), x.free(), place, x.scope(s),
			most.supply(s, n).shortOf(n.amount, n.resource), aside(most.name, x.holders([]*bin{most}, n.resource, amount.figure)))
	}
	// Each amount is to be had somewhere, but not all in one place.
	nearest := slices.MaxFunc(bins, func(a, b *bin) int {
		_, first := a.scarcest(s)
		_, second := b.scarcest(s)
		return cmp.Compare(first, second)
	})
	n, met := nearest.scarcest(s)
	cutUp := ""
	if met >= 1 {
		n, cutUp = need{s.smallestCut().kind, 0}, ", but not in the right shares of its devices"
	}
	return fmt.Sprintf("%s needs %v on %s%s; the nearest is %s, with %s%s%s%s", subject, s.resources(), place, x.scope(s),
		nearest.name, nearest.supply(s, n).phrase(n.resource), x.free(), cutUp, aside(x.holders([]*bin{nearest}, n.resource, amount.figure)))
}

func mostOf(bins []*bin, s *shape, n need) *bin {
	return slices.MaxFunc(bins, func(a, b *bin) int { return cmp.Compare(a.supply(s, n), b.supply(s, n)) })
}

// capacity returns how many times the amounts of s would fit the node if it were idle.
func (a *account) capacity(s *shape) int {
	times := amount(MaxBundles)
	for _, n := range s.needs {
		i := slices.Index(a.resources, n.resource)
		if i < 0 {
			return 0
		}
		times = min(times, (a.total[i]-a.outOfService(n.resource))/n.amount)
	}
	return int(times)
}

// supply returns how much of a need of s one unit could get in b.
func (b *bin) supply(s *shape, n need) (supply amount) {
	fraction := s.smallestCut().size > 0
	if !isAccelerator(n.resource) || fraction && s.size > 1 {
		return b.has(n.resource)
	}
	for _, d := range b.devices {
		if free := d.usable(n.resource); fraction {
			supply = max(supply, free)
		} else if free == one {
			supply += one
		}
	}
	return supply
}

// scarcest returns the need of s that b meets least, and the part that it meets.
func (b *bin) scarcest(s *shape) (scarcest need, met float64) {
	for i, n := range s.needs {
		if part := float64(b.supply(s, n)) / float64(n.amount); i == 0 || part < met {
			scarcest, met = n, part
		}
	}
	return scarcest, met
}

// unmatched says what the nodes have in place of the labels that are wanted.
func (x explainer) unmatched(s *shape) string {
	if len(s.pins) > 0 || len(x.loads) > 0 && x.strategy == StrictSpread {
		return "there is none"
	}
	for _, t := range s.selector {
		if !slices.ContainsFunc(x.bins, func(b *bin) bool { return t.matches(b.labels) }) {
			return x.otherLabels(t)
		}
	}
	missed := func(b *bin) terms {
		return slices.DeleteFunc(slices.Clone(s.selector), func(t term) bool { return t.matches(b.labels) })
	}
	nearest := slices.MinFunc(x.bins, func(a, b *bin) int { return cmp.Compare(len(missed(a)), len(missed(b))) })
	return fmt.Sprintf("no node matches all of these at once; the nearest is %s, which lacks %v", nearest.name, missed(nearest))
}

// otherLabels says what the nodes have for the key of a term that none matches.
func (x explainer) otherLabels(t term) string {
	keys, values := map[string]bool{}, map[string]bool{}
	for _, b := range x.bins {
		for key, value := range b.labels {
			if keys[key] = true; key == t.key {
				values[value] = true
			}
		}
	}
	if len(values) == 0 {
		return fmt.Sprintf("no node has the label %q; %s", t.key, yamlfile.Suggest(t.key, slices.Sorted(maps.Keys(keys)), "labels"))
	}
	known := slices.Sorted(maps.Keys(values))
	if len(known) > shortListLength && len(t.values) > 0 && !t.negated {
		if nearest, ok := yamlfile.Nearest(t.values[0], known); ok {
			return fmt.Sprintf("there is none; did you mean %q?", nearest)
		}
	}
	return fmt.Sprintf("the nodes have %s %s", t.key, shortList(known))
}

// otherResources suggests what may have been meant by a resource that no node has.
func (x explainer) otherResources(resource string) string {
	known := map[string]bool{}
	for _, b := range x.bins {
		for _, name := range b.resources {
			known[name] = true
		}
	}
	if slices.Contains(builtIn, resource) || len(known) == 0 || len(x.loads) > 0 {
		return ""
	}
	return "; " + yamlfile.Suggest(resource, resourceNames(known), "resources")
}

func (x explainer) undecided() string {
	return fmt.Sprintf("the search for a placement of %s in %s reached its limit; one may exist, and is easier to find with more free room or fewer shapes%s",
		wording.Count(x.total.size, "bundle"), wording.Count(len(x.piles), "shape"), x.heldInAll())
}

func admitting(bins []*bin, s *shape) []*bin {
	return slices.DeleteFunc(slices.Clone(bins), func(b *bin) bool { return !s.admits(b.machine) })
}

// scope qualifies the word "node" with whatever limits the choice for s.
func (x explainer) scope(s *shape) string {
	var scope string
	if len(s.selector) > 0 {
		scope = " with " + s.selector.String()
	}
	switch {
	case slices.ContainsFunc(s.pins, func(p pin) bool { return p.level == NodeLevel }):
		scope += " that the group already uses"
	case len(s.pins) > 0:
		scope += fmt.Sprintf(" in the group's %s %s", s.pins[0].level, domainName(s.pins[0].domain))
	}
	if len(x.loads) > 0 && x.strategy == StrictSpread {
		scope += " that the group does not use yet"
	}
	return scope
}

// free qualifies an amount. On an idle cluster, amounts are all that there is.
func (x explainer) free() string {
	if x.idle {
		return ""
	}
	return " free"
}
