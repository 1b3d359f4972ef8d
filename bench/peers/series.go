//go:build linux

package main

import (
	"math"
	"slices"
)

// A series is some figures, and is never empty.
type series []float64

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// p99 goes by nearest rank.
func (s series) p99() float64 {
	return slices.Sorted(slices.Values(s))[int(math.Ceil(0.99*float64(len(s))))-1]
}

// spread returns the least and the greatest.
func (s series) spread() []float64 { return []float64{slices.Min(s), slices.Max(s)} }

func (s series) each(change func(i int, figure float64) float64) (changed series) {
	for i, figure := range s {
		changed = append(changed, change(i, figure))
	}
	return changed
}
