package placement

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/muster/muster/internal/spec/yamlfile"
	"github.com/muster/muster/internal/wording"
)

// A Reservation is the arguments of one [Ledger.Reserve].
type Reservation struct {
	ID, Holder string
	Request    Request
	Slots      []Slot
}

// Reserve books each bundle of req in its slot, for the group with the given
// id. Reasons call the group by holder, such as `job "eval"`.
//
// It checks capacity and devices again, but not the strategy, selectors or
// topology, nor whether a node is draining or a GPU retired. If any bundle does
// not fit, it books none and fails with ErrConflict.
//
// A slot with no node is skipped, and so is a bundle that the group already
// holds in that slot. So a repaired plan can be reserved whole, and a group that
// has lost bundles can be restored as it was.
func (l *Ledger) Reserve(id, holder string, req Request, slots []Slot) error {
	return l.ReserveAll(slices.Values([]Reservation{{id, holder, req, slots}}))
}

// ReserveAll is [Ledger.Reserve] for each in order, and books all of them or none.
// It indexes each node once, so it is the quick way to load a ledger.
func (l *Ledger) ReserveAll(reservations iter.Seq[Reservation]) error {
	next := *l
	b := newBatch(&next.now)
	for r := range reservations {
		if err := checkBundles(r.Request.Bundles); err != nil {
			return err
		}
		if len(r.Slots) != len(r.Request.Bundles) {
			return yamlfile.Invalidf("the plan has %s for %s", wording.Count(len(r.Slots), "slot"), wording.Count(len(r.Request.Bundles), "bundle"))
		}
		g := next.groups.get(r.ID)
		if g == nil {
			g = &group{tenant: &tenant{id: r.ID, holder: r.Holder, priority: r.Request.Priority, preemptible: r.Request.Preemptible}}
		}
		taken, err := b.take(g, r.Request.Bundles, r.Slots)
		if err != nil {
			return fmt.Errorf("%w: %w", ErrConflict, err)
		}
		if next.bookings++; len(taken) > 0 {
			next.record(group{g.tenant, slices.Concat(g.holds, taken), next.bookings})
		}
	}
	b.commit()
	*l = next
	return nil
}

// book takes the slots that g does not hold yet, all or none.
func (c *cluster) book(g *group, bundles []Resources, slots []Slot) error {
	b := newBatch(c)
	_, err := b.take(g, bundles, slots)
	if err == nil {
		b.commit()
	}
	return err
}

// A batch is drafts of some of a cluster's accounts. After a failure it must be thrown away.
type batch struct {
	cluster   *cluster
	drafts    map[string]*account
	originals []*account
}

func newBatch(c *cluster) *batch { return &batch{cluster: c, drafts: map[string]*account{}} }

// take books the slots that g does not hold yet, and returns the new holds.
func (b *batch) take(g *group, bundles []Resources, slots []Slot) (taken []*hold, err error) {
	held := make(map[int]*hold, len(g.holds))
	for _, h := range g.holds {
		held[h.bundle] = h
	}
	var need *load
	for bundle, slot := range slots {
		if bundle == 0 || !maps.Equal(bundles[bundle], bundles[bundle-1]) {
			need = new(bundles[bundle].load())
		}
		if slot.Node == "" {
			continue
		}
		h := &hold{tenant: g.tenant, bundle: bundle, node: slot.Node, load: need, devices: slices.Clone(slot.GPUs)}
		slices.Sort(h.devices)
		if old := held[bundle]; old != nil {
			if old.node != h.node || !slices.Equal(old.devices, h.devices) || !slices.Equal(old.load.needs, need.needs) {
				return nil, fmt.Errorf("bundle %d: the group already holds it as %v on node %s, GPUs %v", bundle, old.load.resources(), old.node, old.devices)
			}
			continue
		}
		if b.drafts[h.node] == nil {
			a := b.cluster.byName.get(h.node)
			if a == nil {
				return nil, fmt.Errorf("bundle %d: there is no node named %q", bundle, h.node)
			}
			b.drafts[h.node], b.originals = a.draft(), append(b.originals, a)
		}
		if err := b.drafts[h.node].take(h); err != nil {
			return nil, fmt.Errorf("bundle %d: %w", bundle, err)
		}
		taken = append(taken, h)
	}
	return taken, nil
}

func (b *batch) commit() {
	for _, a := range b.originals {
		b.cluster.put(a, b.drafts[a.name].settle())
	}
}
