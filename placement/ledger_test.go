package placement_test

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/placement"
)

// history drives a ledger, and a model of what it should hold.
type history struct {
	ledger *placement.Ledger
	nodes  map[string]placement.Node
	groups map[string]*group
	stale  []group // Plans that were made earlier, and not reserved then.
}

// free returns what is left, or false if the groups do not fit.
func (h *history) free() (stock, bool) {
	free, ok := newStock(slices.Collect(maps.Values(h.nodes))...), true
	for _, g := range h.groups {
		for i, slot := range g.slots {
			ok = ok && (slot.Node == "" || free.add(-1, g.req.Bundles[i], slot))
		}
	}
	return free, ok
}

// offer checks that the ledger takes a new group if, and only if, it fits.
func (h *history) offer(t *rapid.T, g group) {
	name := oneOf(t, "group", "g", "h", "i", "j")
	h.ledger.Release(name)
	h.groups[name] = &group{req: g.req, slots: slices.Clone(g.slots)}
	_, fits := h.free()
	if err := h.ledger.Reserve(name, name, g.req, g.slots); (err == nil) != fits || err != nil && !errors.Is(err, placement.ErrConflict) {
		t.Fatalf("Reserve of %v: %v; it fits: %v", g, err, fits)
	}
	if !fits {
		delete(h.groups, name)
	}
}

func (h *history) check(t *rapid.T) {
	free, ok := h.free()
	if !ok {
		t.Fatalf("something is booked beyond its capacity: %v", free)
	}
	for name, n := range h.nodes {
		available, gpus := h.ledger.Available(name), int64(0)
		for _, device := range devicesOf(n) {
			want := free[item{name, "GPU", device}]
			if got := h.ledger.AvailableGPUs(name)[device]; steps(got) != want {
				t.Fatalf("GPU %d of %s has %v free, want %d steps", device, name, got, want)
			}
			gpus += want
		}
		if steps(available["GPU"]) != gpus || steps(available["CPU"]) != free[item{name, "CPU", 0}] {
			t.Fatalf("%s has %v free, want %v", name, available, free)
		}
	}
}

func TestNoDoubleBooking(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := drawNodes(t)
		h := history{ledger: newLedger(t, nodes...), nodes: map[string]placement.Node{}, groups: map[string]*group{}}
		for _, n := range nodes {
			h.nodes[n.Name] = n
		}
		t.Repeat(map[string]func(*rapid.T){
			"": h.check,
			"place": func(t *rapid.T) {
				req := drawRequest(t)
				if slots, wait := h.ledger.PlanAround(req, nil); wait == nil {
					h.stale = append(h.stale, group{req: req, slots: slots})
					h.offer(t, group{req: req, slots: slots})
				}
			},
			"reserve a stale plan": func(t *rapid.T) {
				if len(h.stale) > 0 {
					h.offer(t, oneOf(t, "plan", h.stale...))
				}
			},
			"reserve a wild plan": func(t *rapid.T) {
				g := group{req: drawRequest(t)}
				for range g.req.Bundles {
					gpus := oneOf(t, "devices", []int{0}, nil, []int{1}, []int{4}, []int{1, 0}, []int{0, 0})
					g.slots = append(g.slots, placement.Slot{Node: oneOf(t, "node", "", "a", "b", "nowhere"), GPUs: gpus})
				}
				h.offer(t, g)
			},
			"repair": func(t *rapid.T) {
				name := oneOf(t, "group", "g", "h", "i", "j")
				if g := h.groups[name]; g != nil {
					if slots, wait := h.ledger.PlanAround(g.req, g.slots); wait == nil {
						reserve(t, h.ledger, name, g.req, slots)
						g.slots = slots
					}
				}
			},
			"release": func(t *rapid.T) {
				name := oneOf(t, "group", "g", "h", "i", "j")
				h.ledger.Release(name)
				delete(h.groups, name)
			},
			"replace a node": func(t *rapid.T) {
				n := drawNode(t, oneOf(t, "node", "a", "b", "c"))
				h.ledger.RemoveNode(n.Name)
				for _, g := range h.groups {
					g.lose(n.Name)
				}
				h.nodes[n.Name] = n
				if err := h.ledger.AddNode(n); err != nil {
					t.Fatal(err)
				}
			},
		})
	})
}

func TestReserveSaysWhyItRefuses(t *testing.T) {
	ledger := newLedger(t, placement.Node{Name: "a", Resources: placement.Resources{"GPU": 2, "CPU": 2}})
	half := placement.Resources{"GPU": 0.5}
	on := func(gpus ...int) []placement.Slot { return []placement.Slot{{Node: "a", GPUs: gpus}} }
	reserve(t, ledger, "held", placement.Request{Bundles: []placement.Resources{half}}, on(0))
	for _, c := range []struct {
		group  string
		bundle placement.Resources
		slots  []placement.Slot
		kind   error
		want   string
	}{
		{"new", placement.Resources{"GPU": 1}, on(0), placement.ErrConflict, "it needs 1 of GPU 0 on node a, which has 0.5 free"},
		{"new", placement.Resources{"CPU": 3}, on(), placement.ErrConflict, "it needs 3 CPUs on node a, which has 2 free"},
		{"new", half, on(7), placement.ErrConflict, "node a has no GPU 7"},
		{"new", half, on(), placement.ErrConflict, "it needs 1 device, but its slot lists 0"},
		{"held", half, on(1), placement.ErrConflict, "the group already holds it"},
		{"new", placement.Resources{"CPU": -1}, on(), placement.ErrInvalid, "cannot be negative"},
		{"new", half, nil, placement.ErrInvalid, "0 slots for 1 bundle"},
	} {
		err := ledger.Reserve(c.group, c.group, placement.Request{Bundles: []placement.Resources{c.bundle}}, c.slots)
		if !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	if got := ledger.Available("a").String(); got != "GPU 1.5, CPU 2" {
		t.Errorf("the refusals left %s free", got)
	}
	if err := ledger.AddNode(placement.Node{Name: "a"}); !errors.Is(err, placement.ErrConflict) {
		t.Errorf("a second node named a: %v", err)
	}
}

func TestReserveAllBooksAllOrNone(t *testing.T) {
	ledger := newLedger(t, placement.Node{Name: "a", Resources: placement.Resources{"CPU": 3}})
	reserveAll := func(ids ...string) error {
		var all []placement.Reservation
		for _, id := range ids {
			all = append(all, placement.Reservation{ID: id, Request: placement.Request{Bundles: []placement.Resources{{"CPU": 1}}}, Slots: []placement.Slot{{Node: "a"}}})
		}
		return ledger.ReserveAll(slices.Values(all))
	}
	wantFree := func(when string, want float64) {
		if got := ledger.Available("a")["CPU"]; got != want {
			t.Errorf("%s, %v CPUs are free; want %v", when, got, want)
		}
	}
	if err := reserveAll("g", "h", "i", "j"); !errors.Is(err, placement.ErrConflict) {
		t.Errorf("four CPUs of three: %v", err)
	}
	wantFree("after a refusal", 3)
	if err := reserveAll("g", "h", "g"); err != nil {
		t.Fatal(err)
	}
	wantFree("with two groups, one of them repeated", 1)
	ledger.Release("g")
	wantFree("after a release", 2)
}

func TestFractionsAddUpExactly(t *testing.T) {
	for count, share := range map[int]float64{3: 1.0 / 3, 6: 1.0 / 6, 10: 0.1, 10_000: 0.0001} {
		ledger := newLedger(t, placement.Node{Name: "a", Resources: placement.Resources{"GPU": 1}})
		req := placement.Request{Bundles: placement.Repeat(count+1, placement.Resources{"GPU": share})}
		if _, wait := ledger.PlanAround(req, nil); wait == nil {
			t.Errorf("%d shares of %v fit one GPU", count+1, share)
		}
		req.Bundles = req.Bundles[1:]
		slots, _ := ledger.PlanAround(req, nil)
		reserve(t, ledger, "g", req, slots)
		ledger.Release("g")
		if free := ledger.AvailableGPUs("a")[0]; free != 1 {
			t.Errorf("after %d shares, %v is free", count, free)
		}
	}
}
