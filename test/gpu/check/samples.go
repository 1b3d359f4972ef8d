package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/transport"
)

// rounds is how many samples of each side count. Round 0 comes before them, and sets things up.
const rounds = 7

// A side moves one round's bytes, and returns its rate in GB/s.
type side func(ctx context.Context, round int) (float64, error)

// A series has one figure for each round.
type series []float64

// alternate samples each side once in each round. Their order turns around, so that none gains by its place.
func alternate(ctx context.Context, sides ...side) ([]series, error) {
	all := make([]series, len(sides))
	for round := range rounds + 1 {
		for i := range sides {
			if round%2 == 1 {
				i = len(sides) - 1 - i
			}
			if err := context.Cause(ctx); err != nil {
				return nil, err
			}
			rate, err := sides[i](ctx, round)
			if err != nil {
				return nil, fmt.Errorf("round %d: %w", round, err)
			}
			if round > 0 {
				all[i] = append(all[i], rate)
			}
		}
	}
	return all, nil
}

// clock returns the rate, in GB/s, of a transfer of size bytes.
func clock(size int64, transfer func() error) (float64, error) {
	start := time.Now()
	err := transfer()
	return transport.Result{Bytes: size, Duration: time.Since(start)}.GBps(), err
}

// over divides round by round, so that what slows both sides for a while cancels out.
func (s series) over(other series) series {
	ratios := make(series, len(s))
	for i := range s {
		ratios[i] = s[i] / other[i]
	}
	return ratios
}

// format gives the median with its unit, and then the least and the greatest figure.
func (s series) format(unit string) string {
	sorted, n := slices.Sorted(slices.Values(s)), len(s)
	return fmt.Sprintf("%.4g%s (%.4g to %.4g)", (sorted[(n-1)/2]+sorted[n/2])/2, unit, sorted[0], sorted[n-1])
}
