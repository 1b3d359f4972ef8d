package placement

import (
	"errors"
	"fmt"
	"slices"
)

// ErrConflict matches the error of a change that the ledger's present state
// rules out, such as reserving a plan that has gone stale.
var ErrConflict = errors.New("conflict with the ledger")

// A Slot is where one bundle is.
type Slot struct {
	// Node is empty for a bundle that is nowhere.
	Node string
	// GPUs holds the indices of the bundle's devices, ascending, whichever kind of
	// accelerator it has. A fraction of one has one.
	GPUs []int
	// NICs names the RDMA NICs nearest to those GPUs. Bundles share NICs.
	NICs []string
}

// A Ledger records what each node has, and which group holds what. It never
// promises a resource or a device beyond its capacity.
//
// The methods that change it need it to themselves. The others may run at the same time as each other.
type Ledger struct {
	now cluster
	// idle is the same nodes with nothing on them.
	idle   cluster
	groups table[*group]
	// preemptible holds those of the groups that are.
	preemptible table[*group]
	// wiring is that of the latest node that has any, for the next to share if it is alike.
	wiring wires
	moment
}

// A moment counts a ledger's reservations, its releases, and the changes to its nodes.
type moment struct{ bookings, gains, refits uint64 }

// A tenant is a group as others see it.
type tenant struct {
	id, holder  string
	priority    int
	preemptible bool
}

type group struct {
	*tenant
	holds   []*hold
	booking uint64 // Higher for one that was given a bundle later.
}

// NewLedger returns a ledger with no nodes.
func NewLedger() *Ledger { return &Ledger{} }

// Clone returns a ledger that shares no change with l. It takes no time to
// speak of, however large the cluster, so a long plan need not hold up changes.
func (l *Ledger) Clone() *Ledger { return new(*l) }

// AddNode adds a node. It fails with ErrInvalid if the node is malformed, and
// with ErrConflict if its name is taken.
func (l *Ledger) AddNode(n Node) error {
	if err := n.Validate(); err != nil {
		return err
	}
	if l.now.byName.get(n.Name) != nil {
		return fmt.Errorf("%w: there is already a node named %q", ErrConflict, n.Name)
	}
	m := newMachine(n)
	if slices.EqualFunc(m.wiring, l.wiring, slices.Equal) {
		m.wiring = l.wiring
	} else if m.wiring != nil {
		l.wiring = m.wiring
	}
	m.traits, l.now.traits = l.now.traits.admit(m)
	l.idle.traits = l.now.traits
	l.now.put(nil, newAccount(m, n))
	n.Available, n.AvailableGPUs = nil, nil
	l.idle.put(nil, newAccount(m, n))
	l.refits++
	return nil
}

// RemoveNode forgets a node, if there is one, and whatever was held there. The
// groups keep their bundles on other nodes.
func (l *Ledger) RemoveNode(name string) {
	a := l.now.byName.get(name)
	if a == nil {
		return
	}
	seen := map[*tenant]bool{}
	for _, h := range a.holds {
		if !seen[h.tenant] {
			seen[h.tenant] = true
			g := l.groups.get(h.tenant.id)
			l.record(group{g.tenant, slices.DeleteFunc(slices.Clone(g.holds), func(h *hold) bool { return h.node == name }), g.booking})
		}
	}
	l.now.put(a, nil)
	l.idle.put(l.idle.byName.get(name), nil)
	l.refits++
}

// SetDraining keeps plans off a node, or lets them back on. What it holds stays.
func (l *Ledger) SetDraining(node string, draining bool) {
	l.refit(node, func(a *account) { a.draining = draining })
}

// RetireGPU keeps plans off a device. The bundles on it keep it until they are released.
func (l *Ledger) RetireGPU(node string, index int) {
	l.refit(node, func(a *account) {
		if d := a.device(GPU, index); d != nil {
			d.faulty = true
		}
	})
}

func (l *Ledger) refit(node string, change func(*account)) {
	l.now.edit(node, change)
	l.idle.edit(node, change)
	l.refits++
}

// record notes all that a group now holds.
func (l *Ledger) record(g group) {
	update := func(groups table[*group]) table[*group] {
		if len(g.holds) == 0 {
			return groups.without(g.id)
		}
		return groups.with(g.id, &g)
	}
	if l.groups = update(l.groups); g.preemptible {
		l.preemptible = update(l.preemptible)
	}
}

// Release frees all that the group with the given id holds, if anything.
func (l *Ledger) Release(id string) { l.release(id, func(int) bool { return true }) }

// ReleaseBundles frees some of a group's bundles, by index. It passes over those that the group does not hold.
func (l *Ledger) ReleaseBundles(id string, bundles []int) {
	sorted := slices.Sorted(slices.Values(bundles))
	l.release(id, func(bundle int) bool {
		_, listed := slices.BinarySearch(sorted, bundle)
		return listed
	})
}

func (l *Ledger) release(id string, goes func(bundle int) bool) {
	g := l.groups.get(id)
	if g == nil {
		return
	}
	var gone, kept []*hold
	for _, h := range g.holds {
		if goes(h.bundle) {
			gone = append(gone, h)
		} else {
			kept = append(kept, h)
		}
	}
	l.now.release(gone)
	l.record(group{g.tenant, kept, g.booking})
	l.gains++
}

// Available returns what is free on a node, with 0 for a resource that is used
// up. It returns nil for an unknown node.
func (l *Ledger) Available(node string) Resources {
	a := l.now.byName.get(node)
	if a == nil {
		return nil
	}
	free := make(Resources, len(a.resources))
	for i, resource := range a.resources {
		free[resource] = a.free[i].float(resource)
	}
	return free
}

// AvailableGPUs returns the free share, from 0 to 1, of each of a node's GPUs by
// index. A retired one has none. It returns nil for an unknown node.
func (l *Ledger) AvailableGPUs(node string) map[int]float64 {
	a := l.now.byName.get(node)
	if a == nil {
		return nil
	}
	shares := make(map[int]float64, len(a.devices))
	for _, d := range a.devices {
		if d.kind == GPU {
			shares[d.index] = d.usable(GPU).float(GPU)
		}
	}
	return shares
}
