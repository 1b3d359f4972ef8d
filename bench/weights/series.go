package main

import (
	"cmp"
	"fmt"
	"slices"
)

// A series has one figure for each round.
type series []float64

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s series) with(other series, combine func(a, b float64) float64) (result series) {
	for i := range s {
		result = append(result, combine(s[i], other[i]))
	}
	return result
}

func (s series) plus(other series) series {
	return s.with(other, func(a, b float64) float64 { return a + b })
}

// over returns the median of the rounds' ratios.
func (s series) over(other series) float64 {
	return s.with(other, func(a, b float64) float64 { return a / b }).median()
}

// The timings of a rig are its samples, by step.
type timings struct{ publish, stage, commit series }

// takeTurns samples the rigs in rotating order, after some rounds that do not count, and stops them.
func takeTurns(warmUps, rounds int, rigs ...rig) []timings {
	all := make([]timings, len(rigs))
	for round := range warmUps + cmp.Or(max(*samples, 0), rounds) {
		for turn := range rigs {
			i := (round + turn) % len(rigs)
			if s, t := rigs[i].sample(uint64(round+1)), &all[i]; round >= warmUps {
				t.publish, t.stage, t.commit = append(t.publish, s.publish), append(t.stage, s.stage), append(t.commit, s.commit)
			}
		}
	}
	for _, r := range rigs {
		r.stop()
	}
	return all
}

// row prints the time in which some bytes moved, and their rate as a part of a reference's, if there is one.
func row(name string, bytes int64, seconds, reference series) {
	fmt.Printf("  %-42s %6.3f s (%.3f to %.3f) %6.3f GB/s", name, seconds.median(), slices.Min(seconds), slices.Max(seconds), float64(bytes)/1e9/seconds.median())
	if reference != nil {
		fmt.Printf("  x%.2f", reference.over(seconds))
	}
	fmt.Println()
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}
