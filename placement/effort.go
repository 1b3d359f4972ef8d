package placement

import (
	"context"
	"math"
)

const (
	maxInt = math.MaxInt

	// exactBundles is the size up to which no search of the solver's is bounded.
	exactBundles = 12
	// maxSearchSteps bounds one backtracking search, and maxSteps all the work on
	// one problem beyond the greedy passes. Steps, unlike time, give the same
	// answer on every machine.
	maxSearchSteps = 1_000_000
	maxSteps       = 30_000_000
)

// An effort counts the work on one answer.
type effort struct {
	steps int
	// allowance is how many of them each large problem may spend on optional searches.
	allowance int
	// doubts counts the times that a bound ended a search. A failure during which it did not grow is a proof.
	doubts int
	// thorough rules out shortlists, for the tests that check them.
	thorough bool
	// cuttings remembers the hard ones. Many nodes have the same shares free.
	cuttings map[string][]piece

	// The caller's own limits. Once it is abandoned, the answer means nothing.
	ctx       context.Context
	limit     int
	poll      int // The step at which to look at ctx again.
	abandoned bool
}

func newEffort(ctx context.Context) *effort {
	return &effort{ctx: ctx, limit: maxInt, allowance: maxSteps}
}

// spend reports whether the work may go on.
func (e *effort) spend(steps int) bool {
	if e.steps += steps; e.steps >= e.poll {
		e.poll = e.steps + 4096
		e.abandoned = e.abandoned || e.steps > e.limit || e.ctx.Err() != nil
	}
	return !e.abandoned
}

// least returns the least n from 1 to most for which enough holds, or 0. Once it
// holds, it must for every larger n. Small answers are the cheapest to find.
func least(most int, enough func(n int) bool) int {
	low, high := 0, 1 // It does not hold for low.
	for ; most > 0 && !enough(high); high = min(2*high, most) {
		if low = high; high == most {
			return 0
		}
	}
	for high-low > 1 {
		if middle := (low + high) / 2; enough(middle) {
			high = middle
		} else {
			low = middle
		}
	}
	return min(high, most)
}

// greatest returns the greatest n from 0 to most for which fits holds, as it must for every smaller one.
func greatest(most int, fits func(n int) bool) int {
	if n := least(most, func(n int) bool { return !fits(n) }); n > 0 {
		return n - 1
	}
	return most
}
