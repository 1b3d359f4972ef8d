package placement_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/placement"
)

var strategies = []placement.Strategy{placement.Pack, placement.Spread, placement.StrictPack, placement.StrictSpread}

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func drawNode(t *rapid.T, name string) placement.Node {
	n := placement.Node{
		Name:      name,
		Resources: placement.Resources{"GPU": oneOf(t, "GPU", 3., 2, 3, 1, 0), "CPU": oneOf(t, "CPU", 8., 8, 5)},
		Labels:    oneOf(t, "labels", map[string]string{"zone": "x"}, map[string]string{"zone": "y"}, nil),
	}
	if n.Resources["GPU"] == 2 {
		n.GPUs = []int{4, 6}
		n.AvailableGPUs = oneOf(t, "shares", nil, map[int]float64{4: 0.7}, map[int]float64{4: 0, 6: 0.5})
	}
	return n
}

func drawNodes(t *rapid.T) []placement.Node {
	nodes := make([]placement.Node, oneOf(t, "nodes", 3, 2, 4, 1))
	for i := range nodes {
		nodes[i] = drawNode(t, string(rune('a'+i)))
	}
	return nodes
}

func drawRequest(t *rapid.T) placement.Request {
	req := placement.Request{Strategy: oneOf(t, "strategy", strategies...)}
	for size := oneOf(t, "bundles", 4, 5, 3, 2, 1); len(req.Bundles) < size; {
		bundle := placement.Resources{"GPU": oneOf(t, "GPU", 0, 1, 0.3, 0.4, 0.7, 0.5, 2), "CPU": oneOf(t, "CPU", 2., 3, 1, 4, 5)}
		selector := placement.Selector{}
		if form := oneOf(t, "selector", "", "", "", "", "", "x", "!x", "in(x,y)", "!in(y,z)"); form != "" {
			selector["zone"] = form
		}
		for range min(oneOf(t, "copies", 1, 2, 1, 3), size-len(req.Bundles)) {
			req.Bundles, req.Selectors = append(req.Bundles, bundle), append(req.Selectors, selector)
		}
	}
	return req
}

// checkAgainstOracle plans the empty slots of kept, which the ledger holds.
func checkAgainstOracle(t *rapid.T, ledger *placement.Ledger, nodes []placement.Node, req placement.Request, kept []placement.Slot) []placement.Slot {
	free := newStock(nodes...)
	for i, slot := range kept {
		if slot.Node != "" {
			free.add(-1, req.Bundles[i], slot)
		}
	}
	slots, wait := ledger.PlanAround(req, kept)
	if want := bestNodeCount(nodes, free, req, slices.Clone(kept)); nodesUsed(slots) != want {
		t.Fatalf("got %s; want a placement on %d nodes", outcome(slots, wait), want)
	}
	if wait == nil {
		checkPlan(t, nodes, req, slots)
		return slots
	}
	idle := slices.Clone(nodes)
	for i := range idle {
		idle[i].AvailableGPUs = nil
	}
	fitsIdle := bestNodeCount(idle, newStock(idle...), req, make([]placement.Slot, len(kept))) > 0
	if wait.Infeasible == fitsIdle || wait.Reason == "" {
		t.Fatalf("got %+v; it fits the idle nodes: %v", wait, fitsIdle)
	}
	return nil
}

func TestPlanAgreesWithExhaustiveSearch(t *testing.T) {
	for _, strategy := range strategies {
		t.Run(string(strategy), rapid.MakeCheck(func(t *rapid.T) {
			nodes, req := drawNodes(t), drawRequest(t)
			req.Strategy = strategy
			slots := checkAgainstOracle(t, newLedger(t, nodes...), nodes, req, make([]placement.Slot, len(req.Bundles)))
			zones := map[string]string{}
			for _, n := range nodes {
				zones[n.Name] = n.Labels["zone"]
			}
			for j := range slots {
				for i := range j {
					equal := maps.Equal(req.Bundles[i], req.Bundles[j]) && maps.Equal(req.Selectors[i], req.Selectors[j])
					if equal && cmp.Or(cmp.Compare(zones[slots[i].Node], zones[slots[j].Node]), cmp.Compare(slots[i].Node, slots[j].Node), slices.Compare(slots[i].GPUs, slots[j].GPUs)) > 0 {
						t.Fatalf("the equal bundles %d and %d are out of order in %v", i, j, slots)
					}
				}
			}
		}))
	}
}

func TestRepairMovesOnlyLostBundles(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, g := drawNodes(t), group{req: drawRequest(t)}
		ledger := newLedger(t, nodes...)
		if g.slots, _ = ledger.PlanAround(g.req, nil); g.slots == nil {
			return
		}
		reserve(t, ledger, "g", g.req, g.slots)
		lost := oneOf(t, "lost", g.slots...).Node
		ledger.RemoveNode(lost)
		g.lose(lost)
		spare := drawNode(t, "spare")
		nodes[slices.IndexFunc(nodes, func(n placement.Node) bool { return n.Name == lost })] = spare
		if err := ledger.AddNode(spare); err != nil {
			t.Fatal(err)
		}

		slots := checkAgainstOracle(t, ledger, nodes, g.req, g.slots)
		for i, slot := range slots {
			if kept := g.slots[i]; kept.Node != "" && !reflect.DeepEqual(slot, kept) {
				t.Fatalf("bundle %d moved from %v to %v", i, kept, slot)
			}
		}
		if slots != nil {
			reserve(t, ledger, "g", g.req, slots)
		}
	})
}

// The race detector fails this test if Plan writes to the ledger.
func TestPlanIsDeterministicForConcurrentReaders(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, req := drawNodes(t), drawRequest(t)
		want := outcome(newLedger(t, nodes...).PlanAround(req, nil))
		ledger := newLedger(t, rapid.Permutation(nodes).Draw(t, "order")...)
		var readers sync.WaitGroup
		for range 3 {
			readers.Go(func() {
				if got := outcome(ledger.PlanAround(req, nil)); got != want {
					t.Errorf("got %s; want %s", got, want)
				}
			})
		}
		readers.Wait()
	})
}

func uniformNodes(n int, resources placement.Resources) []placement.Node {
	nodes := make([]placement.Node, n)
	for i := range nodes {
		nodes[i] = placement.Node{Name: fmt.Sprintf("n%05d", i), Resources: resources}
	}
	return nodes
}

func TestLargestGroupIsPlacedInOrder(t *testing.T) {
	nodes := uniformNodes(10_000, placement.Resources{"GPU": 8})
	req := placement.Request{Bundles: placement.Repeat(placement.MaxBundles, placement.Resources{"GPU": 1})}
	slots, wait := newLedger(t, nodes...).PlanAround(req, nil)
	if len(slots) != placement.MaxBundles {
		t.Fatalf("got %d slots, %+v", len(slots), wait)
	}
	for rank, slot := range slots {
		if slot.Node != nodes[rank/8].Name || !slices.Equal(slot.GPUs, []int{rank % 8}) {
			t.Fatalf("rank %d is in %v", rank, slot)
		}
	}
}

func TestShapesThatMustShareNodesArePlacedAtScale(t *testing.T) {
	nodes := uniformNodes(200, placement.Resources{"GPU": 8, "CPU": 32})
	req := placement.Request{Bundles: slices.Concat(
		placement.Repeat(200, placement.Resources{"GPU": 4, "CPU": 4}),
		placement.Repeat(200, placement.Resources{"GPU": 1, "CPU": 24}),
	)}
	slots, wait := newLedger(t, nodes...).PlanAround(req, nil)
	if wait != nil {
		t.Fatal(wait.Reason)
	}
	checkPlan(t, nodes, req, slots)
}

func TestTooVariedARequestClaimsNothing(t *testing.T) {
	ledger := newLedger(t, uniformNodes(4096, placement.Resources{"CPU": 1e4})...)
	var varied []placement.Resources
	for i := range 4097 {
		varied = append(varied, placement.Resources{"CPU": float64(1 + i)})
	}
	if _, wait := ledger.PlanAround(placement.Request{Bundles: varied}, nil); wait == nil || wait.Infeasible || !strings.Contains(wait.Reason, "4097 shapes") {
		t.Errorf("got %+v", wait)
	}
}

func TestHugeAmountsDoNotOverflow(t *testing.T) {
	huge := placement.Resources{"memory": 1 << 60, "disk": 1e14}
	ledger := newLedger(t, uniformNodes(100, huge)...)
	if slots, wait := ledger.PlanAround(placement.Request{Bundles: placement.Repeat(100, huge)}, nil); nodesUsed(slots) != 100 {
		t.Errorf("100 bundles: %s", outcome(slots, wait))
	}
	if slots, wait := ledger.PlanAround(placement.Request{Strategy: placement.StrictPack, Bundles: placement.Repeat(16, huge)}, nil); wait == nil {
		t.Errorf("16 bundles on one node: %v", slots)
	}
}

func TestPlanFailsOnAMalformedRequestOrAnEndedContext(t *testing.T) {
	ledger := newLedger(t, uniformNodes(1, placement.Resources{"CPU": 2})...)
	_, _, err := ledger.Plan(t.Context(), placement.Request{Bundles: []placement.Resources{{"CPU": 3}, {"CPU": -1}}})
	wantInvalid(t, err, "bundle 1: CPU is -1")

	var varied []placement.Resources
	for i := range 12 {
		varied = append(varied, placement.Resources{"CPU": float64(3 + i)})
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	ledger = newLedger(t, uniformNodes(8, placement.Resources{"CPU": 20})...)
	if slots, wait, err := ledger.Plan(ended, placement.Request{Bundles: varied}); !errors.Is(err, context.Canceled) {
		t.Errorf("with an ended context: %v, %v, %v", slots, wait, err)
	}
}
