package placement_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/placement"
)

func undecided(wait *placement.Wait) bool {
	return !wait.Infeasible && strings.Contains(wait.Reason, "reached its limit; one may exist")
}

// fitsWithout reports whether a waiting group could be placed if some others were gone.
func (h *head) fitsWithout(name string, gone []string) bool {
	ledger := h.ledger.Clone()
	for _, other := range gone {
		ledger.Release(other)
	}
	_, wait := ledger.PlanAround(h.groups[name].req, h.groups[name].slots)
	return wait == nil
}

func (h *head) where(test func(*group) bool) []string {
	return slices.DeleteFunc(h.names(), func(name string) bool { return !test(h.groups[name]) })
}

// Whatever happens, nothing is booked twice, no group waits that could be placed or could preempt, and no victim is needless.
func TestQueueUnderRandomHistories(t *testing.T) {
	t.Parallel()
	preemptions, backfills := 0, 0
	seeds(t, 30, func(t *testing.T, r *rand.Rand) {
		nodes := someNodes(r, 5)
		h := newHead(t, nodes...)
		h.placed = func(string, []placement.Slot) {
			if len(h.where(func(g *group) bool { return g.wait != nil && strings.Contains(g.wait.Reason, "first in the queue") })) > 0 {
				backfills++
			}
		}
		h.preempted = func(name string, victims []string) {
			preemptions++
			leaving := h.where(func(g *group) bool { return g.leaving })
			alone := len(h.where(func(g *group) bool {
				return g.wait != nil && !g.wait.Infeasible && g.req.Priority >= h.groups[name].req.Priority
			})) == 1
			for i, victim := range victims {
				if g := h.groups[victim]; !g.req.Preemptible || g.leaving || g.req.Priority >= h.groups[name].req.Priority {
					t.Errorf("%s may not preempt %s", name, victim)
				} else if alone && h.fitsWithout(name, slices.Concat(leaving, victims[:i], victims[i+1:])) {
					t.Errorf("%s could spare %s", name, victim)
				}
			}
			if !h.fitsWithout(name, slices.Concat(leaving, victims)) {
				t.Errorf("%s preempts %v in vain", name, victims)
			}
		}
		for step := range 60 {
			node, name := pick(r, nodes...), pick(r, append(h.names(), "none")...)
			switch g := h.groups[name]; {
			case g != nil && g.leaving:
				h.stopped(name)
			case r.IntN(15) == 0:
				h.lose(node.Name)
				h.settle()
				_ = h.ledger.AddNode(node)
			case r.IntN(14) == 0:
				h.ledger.SetDraining(node.Name, r.IntN(3) == 0)
			case r.IntN(3) == 0:
				h.remove(name)
			default:
				req := someRequest(r, 1+r.IntN(4), 1, 4)
				req.Priority, req.Preemptible = pick(r, 0, 0, 1, 2), r.IntN(2) == 0
				if d := someDomain(r, len(req.Bundles)); r.IntN(5) == 0 && d.Level != "node" {
					req.Topology = []placement.Domain{d}
				}
				h.submit(fmt.Sprint("g", step), req)
			}
			h.settle()
			h.checkBookings(nodes)
			h.checkNothingWasMissed()
		}
	})
	if preemptions < 20 || backfills < 100 {
		t.Errorf("the histories had only %d preemptions and %d groups that overtook another", preemptions, backfills)
	}
}

func (h *head) checkBookings(nodes []placement.Node) {
	free := newStock(nodes...)
	for name, g := range h.groups {
		for i, slot := range g.slots {
			if slot.Node != "" && !free.add(-1, g.req.Bundles[i], slot) {
				h.t.Fatalf("bundle %d of %s is in %v, which is booked", i, name, slot)
			}
		}
	}
}

// checkNothingWasMissed has the queue look at every group, also those that it passed over.
func (h *head) checkNothingWasMissed() {
	placed, preempted := h.placed, h.preempted
	defer func() { h.placed, h.preempted = placed, preempted }()
	h.placed = func(name string, _ []placement.Slot) { h.t.Fatalf("%s was left waiting, though it fits", name) }
	h.preempted = func(name string, _ []string) { h.t.Fatalf("%s was left waiting, though it can preempt", name) }
	h.queue.Refresh(len(h.groups))
	h.settle()
	for _, name := range h.where(func(g *group) bool { return g.wait != nil }) {
		if reason := h.groups[name].wait.Reason; reason == "" || h.fitsWithout(name, nil) && !strings.Contains(reason, "has earmarked") && !strings.Contains(reason, "preempted") {
			h.t.Fatalf("%s has the reason %q", name, reason)
		}
	}
}

// Each small group runs for less than 20 ticks, and more keep coming than fit.
func TestAGangIsNeverStarved(t *testing.T) {
	t.Parallel()
	seeds(t, 10, func(t *testing.T, r *rand.Rand) {
		h := newHead(t, uniformNodes(6, placement.Resources{"GPU": 8, "CPU": 32})...)
		gang := placement.Request{Strategy: pick(r, placement.Pack, placement.StrictSpread), Bundles: placement.Repeat(2+r.IntN(3), placement.Resources{"GPU": 8, "CPU": 24})}
		ends := map[int][]string{}
		tick, arrival := 0, 15
		h.placed = func(name string, _ []placement.Slot) {
			end := tick + 1 + r.IntN(19)
			ends[end] = append(ends[end], name)
		}
		for ; h.groups["gang"] == nil || h.groups["gang"].wait != nil; tick++ {
			for _, name := range ends[tick] {
				h.remove(name)
			}
			if tick == arrival {
				gang.Priority = 1 // So that it is first at once.
				h.submit("gang", gang)
			}
			for i := range 6 {
				h.submit(fmt.Sprint(tick, "-", i), placement.Request{Bundles: []placement.Resources{{"GPU": pick(r, 1, 1, 2, 0.5), "CPU": pick(r, 1., 4)}}})
			}
			// The earmark may move, but only ever nearer.
			if h.settle(); tick > arrival+3*20 {
				t.Fatalf("the gang still waits: %s", h.groups["gang"].wait.Reason)
			}
		}
		if tick == arrival+1 {
			t.Errorf("the gang never had to wait")
		}
	})
}

// hardRequest does not fit 20 nodes of 1,000, since none takes three of its bundles, but the search has too many pairings to try.
func hardRequest() (req placement.Request) {
	for i := range 41 {
		req.Bundles = append(req.Bundles, placement.Resources{"CPU": 340 + float64(i)})
	}
	req.Bundles = append(req.Bundles, placement.Resources{"CPU": 1})
	return req
}

func TestAnUndecidedGroupBlocksNobody(t *testing.T) {
	t.Parallel()
	h := newHead(t, uniformNodes(20, placement.Resources{"CPU": 1000})...)
	h.submit("hard", hardRequest())
	h.submit("easy", placement.Request{Bundles: []placement.Resources{{"CPU": 1}}})
	steps := func() {
		for step, more := h.queue.Next(h.ledger); more; step, more = h.queue.Next(h.ledger) {
			h.make(step)
		}
	}
	if steps(); !undecided(h.groups["hard"].wait) || h.groups["easy"].wait != nil {
		t.Fatalf("got %+v and %+v", h.groups["hard"].wait, h.groups["easy"].wait)
	}

	// From now on its searches run apart, and others are served before one has even begun.
	h.remove("easy")
	h.submit("next", placement.Request{Bundles: []placement.Resources{{"CPU": 1}}})
	steps()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	search := h.queue.Search(ctx, h.ledger)
	if search == nil || h.groups["next"].wait != nil {
		t.Fatalf("got the search %v, and %+v", search, h.groups["next"].wait)
	}

	// An answer from before the nodes changed is not used.
	search.Run()
	if err := h.ledger.AddNode(placement.Node{Name: "spare", Resources: placement.Resources{"CPU": 1000}}); err != nil {
		t.Fatal(err)
	}
	h.queue.Finish(search)
	steps()

	// Nor are slots that another group has taken meanwhile. The nodes are then earmarked, so that this does not go on for ever.
	search = h.queue.Search(ctx, h.ledger)
	search.Run()
	h.submit("quick", placement.Request{Bundles: placement.Repeat(2, placement.Resources{"CPU": 1000})})
	steps()
	h.queue.Finish(search)
	h.submit("late", placement.Request{Bundles: []placement.Resources{{"CPU": 1000}}})
	if steps(); h.groups["hard"].slots != nil || h.groups["quick"].slots == nil || h.groups["late"].slots != nil {
		t.Fatalf("got %v, %v and %v", h.groups["hard"].slots, h.groups["quick"].slots, h.groups["late"].slots)
	}
	h.remove("quick")
	if h.settle(); nodesUsed(h.groups["hard"].slots) != 21 {
		t.Errorf("got %+v", h.groups["hard"].wait)
	}
}

func TestAFallbackIsPlacedWhenTheWholeIsNot(t *testing.T) {
	ledger, queue := newLedger(t, uniformNodes(1, placement.Resources{"GPU": 3})...), placement.NewQueue()
	queue.Add(placement.Entry{
		ID: "g", Request: placement.Request{Bundles: placement.Repeat(6, placement.Resources{"GPU": 1})},
		Skip: []bool{0: true, 5: false}, Fallbacks: [][]int{{1, 2, 3, 4}, {0, 4, 5}, {1}},
	})
	if step, _ := queue.Next(ledger); outcome(step.Slots, step.Wait) != ", , , , n00000[0], n00000[1]" {
		t.Errorf("got %+v", step)
	}
}

func TestALongPlanEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	ledger := newLedger(t, uniformNodes(20, placement.Resources{"CPU": 1000})...)
	if _, _, err := (placement.Earmarks{}).Plan(ctx, ledger, hardRequest()); err != context.Canceled { //nolint:errorlint // It is the cause itself.
		t.Errorf("got %v", err)
	}
}

func TestFallbacksOfAnInfeasibleWholeWaitAndPreempt(t *testing.T) {
	for priority, want := range []string{"[]", "[filler]"} {
		h := newHead(t, uniformNodes(1, placement.Resources{"GPU": 2})...)
		h.submit("filler", placement.Request{Preemptible: true, Bundles: []placement.Resources{{"GPU": 2}}})
		h.settle()
		h.submit("job", placement.Request{Priority: priority, Bundles: placement.Repeat(3, placement.Resources{"GPU": 1})})
		entry := h.entry("job")
		entry.Fallbacks = [][]int{{0}}
		h.queue.Add(entry)
		h.settle()
		if got := fmt.Sprint(h.where(func(g *group) bool { return g.leaving })); got != want {
			t.Errorf("priority %d preempts %s", priority, got)
		}
		h.remove("filler")
		if h.settle(); nodesUsed(h.groups["job"].slots) != 1 {
			t.Errorf("priority %d: %+v", priority, h.groups["job"].wait)
		}
	}
}

func TestAGroupSparesItsCreator(t *testing.T) {
	h := newHead(t, uniformNodes(1, placement.Resources{"GPU": 2})...)
	for _, name := range []string{"other", "driver"} {
		h.submit(name, placement.Request{Preemptible: true, Bundles: []placement.Resources{{"GPU": 1}}})
		h.settle()
	}
	h.submit("child", placement.Request{Priority: 1, Bundles: []placement.Resources{{"GPU": 1}}})
	entry := h.entry("child")
	entry.Creators = []string{"driver"}
	h.queue.Add(entry)
	if h.settle(); h.groups["driver"].leaving || !h.groups["other"].leaving {
		t.Errorf("got %+v", h.groups["child"].wait)
	}
}

func TestVictimsAreNotChosenByASearchThatIsOutOfDate(t *testing.T) {
	t.Parallel()
	h := newHead(t, uniformNodes(2, placement.Resources{"CPU": 100})...)
	for _, name := range []string{"firm", "weak"} {
		h.submit(name, placement.Request{Preemptible: name == "weak", Bundles: placement.Repeat(2, placement.Resources{"CPU": 30}), Strategy: placement.Spread})
	}
	h.settle()
	hard := placement.Request{Priority: 1}
	for i := range 12 {
		hard.Bundles = append(hard.Bundles, placement.Resources{"CPU": 11 + float64(i)/16})
	}
	h.submit("hard", hard)
	h.preempted = func(string, []string) { t.Error("it preempted, though it fits") }
	for step, more := h.queue.Next(h.ledger); more; step, more = h.queue.Next(h.ledger) {
		h.make(step)
	}
	search := h.queue.Search(t.Context(), h.ledger)
	search.Run()
	h.remove("firm")
	h.queue.Finish(search)
	if h.settle(); h.groups["hard"].wait != nil {
		t.Errorf("got %+v", h.groups["hard"].wait)
	}
}
