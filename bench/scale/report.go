package main

import (
	"fmt"
	"slices"
	"time"
)

func row(what, format string, args ...any) {
	fmt.Printf("  %-52s %s\n", what, fmt.Sprintf(format, args...))
}

func mark(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

func mib(bytes float64) float64 { return bytes / (1 << 20) }

func timed(do func()) time.Duration {
	start := time.Now()
	do()
	return time.Since(start)
}

// rate makes n calls from so many callers, prints how fast, and returns the calls a second.
// A call returns the part of its time that counts as its latency.
func rate(what string, callers, n int, call func(i int) time.Duration) float64 {
	latencies := make([]time.Duration, n)
	perSecond := float64(n) / timed(func() { inParallel(callers, n, func(i int) { latencies[i] = call(i) }) }).Seconds()
	slices.Sort(latencies)
	ms := func(i int) float64 { return latencies[i].Seconds() * 1000 }
	row(what, "%.0f/s; median %.1f ms, p99 %.1f ms, worst %.0f ms", perSecond, ms(n/2), ms(n*99/100), ms(n-1))
	return perSecond
}
