package placement_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/placement"
)

func distinctNodes(slots []placement.Slot) int {
	nodes := map[string]bool{}
	for _, slot := range slots {
		nodes[slot.Node] = true
	}
	return len(nodes)
}

// Groups fill a cluster until some no longer fit, and some lose a node. A shortlist gives equal
// bundles the very places that a pass over all nodes gives, and others as good a number of nodes.
func TestShortlistsLoseNothing(t *testing.T) {
	t.Parallel()
	placed, quicker := tally{}, 0
	seeds(t, 2, func(t *testing.T, r *rand.Rand) {
		ledger := newLedger(t, someNodes(r, 200)...)
		plan := func(id string, req placement.Request, kept []placement.Slot, equal bool) []placement.Slot {
			slots, steps := ledger.PlanTwice(req, kept)
			if placed[slots[0] != nil]++; steps[0] < steps[1] {
				quicker++
			}
			short, full := outcome(slots[0], nil), outcome(slots[1], nil)
			if equal && short != full || slots[1] != nil && (slots[0] == nil || distinctNodes(slots[0]) != distinctNodes(slots[1])) {
				t.Fatalf("%v, keeping %v, got\n%s\nand from all nodes\n%s", req, kept, short, full)
			}
			if slots[0] != nil {
				reserve(t, ledger, id, req, slots[0])
			}
			return slots[0]
		}
		for i := range 50 {
			id, req, equal := fmt.Sprint("g", i), someRequest(r, 13+r.IntN(12), 100), r.IntN(3) > 0
			if !equal {
				req.Bundles[0] = placement.Resources{"CPU": pick(r, 1., 4)}
			}
			if slots := plan(id, req, nil, equal); len(slots) > 14 {
				lost := r.Perm(len(slots))[:13]
				ledger.ReleaseBundles(id, lost)
				kept := slices.Clone(slots)
				for _, bundle := range lost {
					kept[bundle] = placement.Slot{}
				}
				plan(id, req, kept, equal)
			}
		}
	})
	if placed.want(t, 20); quicker < 40 {
		t.Errorf("a shortlist took fewer steps only %d times", quicker)
	}
}
