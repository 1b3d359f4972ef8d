package judge

import (
	"maps"

	"github.com/muster/muster/client"
	"github.com/muster/muster/placement"
)

// remembered is how many removed groups, or ended jobs, a cluster has before it forgets one.
const remembered = 1000

// past is what has been seen of a group.
type past struct {
	latest client.GroupInfo
	// bundles holds what each index has stood for, and next is the first that has not been seen.
	bundles map[int]placement.Resources
	next    int
	// grown is what next was when the group was last seen not to be growing.
	grown int
}

func (j *Judge) compareWithPast(f *findings, groups []client.GroupInfo) {
	present, removed := map[string]*past{}, 0
	for _, g := range groups {
		p := j.groups[g.ID]
		if p == nil {
			p = &past{bundles: map[int]placement.Resources{}}
		}
		p.follow(f, g)
		if present[g.ID] = p; g.State == client.GroupRemoved {
			removed++
		}
	}
	for id, p := range j.groups {
		if present[id] == nil && removed < remembered {
			f.breakf("%s was %s, and is gone without a trace", title(p.latest), p.latest.State)
		}
	}
	j.groups = present
}

func (p *past) follow(f *findings, g client.GroupInfo) {
	if p.latest.State == client.GroupRemoved && g.State != client.GroupRemoved {
		f.breakf("%s was REMOVED, and is %s again", title(g), g.State)
	}
	had, next := map[int]bool{}, p.next
	for _, b := range p.latest.Bundles {
		had[b.Index] = true
	}
	for _, b := range g.Bundles {
		if before, known := p.bundles[b.Index]; known && !maps.Equal(before, b.Resources) {
			f.breakf("bundle %d of %s was for %v, and is for %v", b.Index, title(g), before, b.Resources)
		}
		// An instance that a job is scaled up to again has its old bundles.
		if b.Index < p.next && !had[b.Index] && g.Job != g.ID {
			f.breakf("bundle %d of %s was removed, and its index is in use again", b.Index, title(g))
		}
		p.bundles[b.Index], next = b.Resources, max(next, b.Index+1)
	}
	if p.latest, p.next = g, next; !g.Growing {
		p.grown = next
	}
}
