package placement_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/muster/muster/placement"
)

// Each step of a batch fits beside the earlier ones, and room that a withdrawn group never took goes to those that wait.
func TestBatchesOfWhichSomeStepsAreNeverMade(t *testing.T) {
	t.Parallel()
	withdrawn := 0
	seeds(t, 30, func(t *testing.T, r *rand.Rand) {
		nodes := someNodes(r, 4)
		h := newHead(t, nodes...)
		for round := range 12 {
			for i := range 4 {
				h.remove(pick(r, append(h.names(), "none", "none")...))
				h.submit(fmt.Sprint(round, "-", i), someRequest(r, 1+r.IntN(3), 1, 4))
			}
			var batch []placement.Step
			for step := range h.queue.Steps(h.ledger) {
				if batch = append(batch, step); r.IntN(8) == 0 {
					break
				}
			}
			for _, step := range batch {
				if step.Slots != nil && r.IntN(3) == 0 {
					withdrawn++
					h.remove(step.ID)
				} else {
					h.make(step)
				}
			}
			h.settle()
			h.checkBookings(nodes)
			h.checkNothingWasMissed()
		}
	})
	if withdrawn < 50 {
		t.Errorf("only %d placements were withdrawn", withdrawn)
	}
}
