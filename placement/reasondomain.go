package placement

import (
	"fmt"
	"slices"

	"github.com/muster/muster/internal/wording"
)

// noDomain explains why equal runs among parts find too few domains, the narrowest first. It returns "" if each kind does.
func (x explainer) noDomain(parts []*part, nodes *scope) string {
	const mostKinds = 16
	lots := slices.DeleteFunc(lotsOf(parts), func(l lot) bool { return l[0].level == "" })
	for _, l := range lots[:min(len(lots), mostKinds)] {
		var inner []*part
		for _, run := range l {
			inner = append(inner, run.parts...)
		}
		if reason := x.noDomain(inner, nodes); reason != "" {
			return reason
		}
		level := l[0].level
		d := division{problem: x.problem, level: level, lots: []lot{l}, regions: regions(nodes, level)}
		d.regions = slices.DeleteFunc(d.regions, func(r region) bool { return r.name == "" })
		room := 0
		for _, r := range d.regions {
			room += d.fill(r, []int{0}, 0, len(l)-room)
		}
		switch subject := x.subject(l[0]); {
		case len(d.regions) == 0:
			return fmt.Sprintf("%s needs one %s; %s", subject, level, x.otherLabels(term{key: level}))
		case room == 0:
			return fmt.Sprintf("%s needs one %s; %s", subject, level, x.nearestRegion(d))
		case room < len(l):
			return fmt.Sprintf("%s need one %s for each run of %d; there is room for %d of the %d runs%s",
				listBundles(bundlesOf(l)), level, len(l[0].bundles), room, len(l), x.heldInAll())
		}
	}
	return ""
}

// nearestRegion names the region with room for the most of a run's bundles, where none takes the whole run.
func (x explainer) nearestRegion(d division) string {
	lots := lotsOf(unitsOf(d.lots[0][:1]))
	var nearest explainer
	var name string
	most := -1
	for _, r := range d.regions {
		k := x.newPacking(lots, r.nodes)
		if k == nil {
			return "none has room"
		}
		room := 0
		for _, s := range k.piles {
			if x.strategy == StrictSpread {
				s.room = s.homes
			}
			room += min(s.room, len(s.units)) * s.size
		}
		if room > most {
			nearest, name, most = explainer{k, x.idle}, domainName(r.name), room
		}
	}
	for _, s := range nearest.piles {
		if s.room < len(s.units) {
			return fmt.Sprintf("the nearest is %s, with room for %d of the %s of %v%s",
				name, s.room*s.size, wording.Count(len(s.units)*s.size, "bundle"), x.eachOf(s), nearest.inTheWay(s))
		}
	}
	return fmt.Sprintf("the nearest is %s, where they fit one by one but not together%s", name, nearest.heldInAll())
}

// eachOf describes the units of a pile.
func (x explainer) eachOf(s *pile) string {
	if s.size > 1 {
		return fmt.Sprintf("%v for each %d%s", s.resources(), s.size, x.scope(s.shape))
	}
	return s.resources().String() + x.scope(s.shape)
}
