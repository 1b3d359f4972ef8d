package placement

import (
	"fmt"
	"slices"

	"github.com/muster/muster/internal/wording"
)

// An account is one node at one moment. Once it is settled it never changes: a
// change is made to a draft, which then takes its place.
type account struct {
	fit  tightness
	most headroom
	*machine
	draining bool
	// free holds what is left of each of the machine's resources. For an
	// accelerator that is the sum over its devices that are in service.
	free    []amount
	devices []device // GPUs first, and each kind in order of index.
	holds   []*hold
}

type device struct {
	kind   string
	index  int
	free   amount
	faulty bool
}

// usable is the share of d that a plan may take, if it wants that kind.
func (d device) usable(kind string) amount {
	if d.faulty || d.kind != kind {
		return 0
	}
	return d.free
}

// A hold is one bundle that a group has on a node.
type hold struct {
	tenant  *tenant
	bundle  int
	node    string
	load    *load // Shared by the bundles that are alike.
	devices []int // Ascending.
}

// newAccount opens the account of a valid node.
func newAccount(m *machine, n Node) *account {
	a := &account{machine: m, draining: n.Draining, free: slices.Clone(m.total)}
	for i, resource := range m.resources {
		if value, given := n.Available[resource]; given {
			a.free[i] = toAmount(resource, value)
		}
		if !isAccelerator(resource) {
			continue
		}
		inUse, indices := m.total[i]-a.free[i], upTo(int(m.total[i]/one))
		if resource == GPU {
			indices = n.deviceIndices()
			inUse = max(0, inUse-amount(len(n.FaultyGPUs))*one) // They are not available, and nobody uses them.
		}
		for _, index := range indices {
			d := device{kind: resource, index: index, free: one, faulty: resource == GPU && slices.Contains(n.FaultyGPUs, index)}
			if !d.faulty && (resource != GPU || len(n.AvailableGPUs) == 0) {
				d.free -= min(inUse, one)
				inUse -= one - d.free
			} else if share, given := n.AvailableGPUs[index]; given {
				d.free = toAmount(GPU, share)
			}
			a.devices = append(a.devices, d)
		}
	}
	return a.settle()
}

func (a *account) draft() *account {
	d := *a
	d.free, d.devices, d.holds = slices.Clone(a.free), slices.Clone(a.devices), slices.Clone(a.holds)
	return &d
}

// settle works out what follows from the amounts and devices, and returns a.
func (a *account) settle() *account {
	a.most = headroom{some: a.traits, every: a.traits}
	for i, resource := range a.resources {
		if isAccelerator(resource) {
			a.free[i] = 0
			for _, d := range a.devices {
				a.free[i] += d.usable(resource)
			}
		}
	}
	untouched := amount(1)
	for _, d := range a.devices {
		free := d.usable(d.kind)
		if a.most.devices += free; free == one {
			a.most.whole++
		} else {
			a.most.shared, untouched = max(a.most.shared, free), 0
		}
	}
	a.most.cpu, a.most.memory = a.left(CPU), a.left(Memory)
	accelerated := amount(min(len(a.devices), 1))
	a.fit = tightness{accelerated, accelerated * untouched, a.most.devices, a.most.cpu, a.most.memory >> 20}
	return a
}

// left returns what is free of a resource.
func (a *account) left(resource string) amount { return a.amountOf(resource, a.free) }

// device returns nil if the node has no such device.
func (a *account) device(kind string, index int) *device {
	if i := slices.IndexFunc(a.devices, func(d device) bool { return d.index == index && d.kind == kind }); i >= 0 {
		return &a.devices[i]
	}
	return nil
}

// take books h on a draft, or says why it does not fit.
func (a *account) take(h *hold) error {
	c := h.load.cut()
	if len(h.devices) != c.count {
		return fmt.Errorf("it needs %s, but its slot lists %d", wording.Count(c.count, "device"), len(h.devices))
	}
	for i, index := range h.devices {
		switch d := a.device(c.kind, index); {
		case d == nil:
			return fmt.Errorf("node %s has no %s %d", a.name, c.kind, index)
		case i > 0 && index == h.devices[i-1]:
			return fmt.Errorf("its slot lists %s %d twice", c.kind, index)
		case d.free < c.size:
			return fmt.Errorf("it needs %s of %s %d on node %s, which has %s free", c.size.figure(c.kind), c.kind, index, a.name, d.free.figure(c.kind))
		}
	}
	for _, n := range h.load.needs {
		if free := a.left(n.resource); free < n.amount && n.resource != c.kind {
			return fmt.Errorf("it needs %s on node %s, which has %s free", n.amount.phrase(n.resource), a.name, free.figure(n.resource))
		}
	}
	a.adjust(h, -1)
	a.holds = append(a.holds, h)
	return nil
}

// without returns the account less the holds that are gone, or a itself if it has none of them.
func (a *account) without(gone func(*hold) bool) *account {
	if !slices.ContainsFunc(a.holds, gone) {
		return a
	}
	d := a.draft()
	d.holds = slices.DeleteFunc(d.holds, func(h *hold) bool {
		if !gone(h) {
			return false
		}
		d.adjust(h, +1)
		return true
	})
	return d.settle()
}

func (a *account) adjust(h *hold, sign amount) {
	for _, n := range h.load.needs {
		a.free[slices.Index(a.resources, n.resource)] += sign * n.amount
	}
	c := h.load.cut()
	for _, index := range h.devices {
		a.device(c.kind, index).free += sign * c.size
	}
}

// upTo returns 0, 1 and so on, n in all.
func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}
