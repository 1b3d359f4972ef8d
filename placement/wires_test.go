package placement_test

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/muster/muster/placement"
)

// wired returns a node with so many NVLinks between each two GPUs, and PCIe where that is 0.
func wired(gpus int, links func(a, b int) int) placement.Node {
	n := placement.Node{Name: "a", Resources: placement.Resources{"GPU": float64(gpus)}}
	for a := range gpus {
		row := make([]string, gpus)
		for b := range row {
			if row[b] = "X"; a != b {
				row[b] = strings.Replace(fmt.Sprint("NV", links(min(a, b), max(a, b))), "NV0", "SYS", 1)
			}
		}
		n.Wiring.Matrix = append(n.Wiring.Matrix, strings.Join(row, " "))
	}
	return n
}

func TestABundleGetsTheBestConnectedGPUs(t *testing.T) {
	seeds(t, 50, func(t *testing.T, r *rand.Rand) {
		var links [8][8]int
		for i := range 64 {
			links[i/8][i%8] = 1 + r.IntN(6)
		}
		within := func(set uint) (sum int) {
			for i := range 64 {
				if a, b := i/8, i%8; a < b && (set>>a)&(set>>b)&1 == 1 {
					sum += links[a][b]
				}
			}
			return sum
		}
		node, taken, wanted := wired(8, func(a, b int) int { return links[a][b] }), r.IntN(8), 2+r.IntN(4)
		node.AvailableGPUs = map[int]float64{taken: 0}
		best := 0
		for set := range uint(256) {
			if bits.OnesCount(set) == wanted && set>>taken&1 == 0 {
				best = max(best, within(set))
			}
		}
		slots, _ := newLedger(t, node).PlanAround(placement.Request{Bundles: []placement.Resources{{"GPU": float64(wanted)}}}, nil)
		var got uint
		for _, gpu := range slots[0].GPUs {
			got |= 1 << gpu
		}
		if within(got) != best {
			t.Errorf("GPUs %v have %d links, and the best have %d", slots[0].GPUs, within(got), best)
		}
	})
}

// There are too many sets of these to try them all.
func TestIslandsStayWholeAmongManyGPUs(t *testing.T) {
	node := wired(32, func(a, b int) int { return map[bool]int{true: 4}[a%4 == b%4] })
	node.AvailableGPUs = map[int]float64{0: 0}
	got := outcome(newLedger(t, node).PlanAround(placement.Request{Bundles: placement.Repeat(2, placement.Resources{"GPU": 8})}, nil))
	if got != "a[1 5 9 13 17 21 25 29], a[2 6 10 14 18 22 26 30]" {
		t.Errorf("got %s", got)
	}
}
