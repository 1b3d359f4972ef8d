package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/placement"
)

// A gauge is something that must not keep growing. It may grow by its slack, or by a tenth.
type gauge struct {
	what    string
	slack   float64
	read    func() float64
	samples []float64
}

func gaugesOf(d *daemon) []*gauge {
	return []*gauge{
		{what: d.name + ": resident MiB", slack: 2, read: func() float64 { return mib(d.process().resident()) }},
		{what: d.name + ": live heap MiB", slack: 0.5, read: func() float64 { return mib(d.heap()) }},
		{what: d.name + ": goroutines", slack: 5, read: d.goroutines},
		{what: d.name + ": descriptors", slack: 5, read: func() float64 { return float64(d.process().descriptors()) }},
		{what: d.name + ": disk MiB", slack: 1, read: func() float64 { return mib(d.disk()) }},
	}
}

// report prints the median of each quarter, and compares the last with the second. The first fills what is kept as history.
func (g *gauge) report() {
	var medians []float64
	var text []string
	for quarter := range 4 {
		part := slices.Sorted(slices.Values(g.samples[quarter*len(g.samples)/4 : (quarter+1)*len(g.samples)/4]))
		medians = append(medians, part[len(part)/2])
		text = append(text, fmt.Sprintf("%7.1f", medians[quarter]))
	}
	row(g.what, "%s   flat: %s", strings.Join(text, ""), mark(medians[3] <= medians[1]+max(g.slack, medians[1]/10)))
}

// soak keeps a cluster of 1,000 simulated and 4 real nodes changing, at a steady pace.
func soak() {
	const simulated, processes, samples = 1000, 4, 80
	fmt.Printf("A soak of %v, with %d simulated and %d real nodes\n", *soakTime, simulated, processes)
	h := newHolding(newSite(), simulated)
	defer func() { h.fleets.close() }()
	defer h.close()
	for i := range h.requests {
		h.requests[i].Selectors = slices.Repeat([]placement.Selector{{"zone": "z0"}}, len(h.requests[i].Bundles))
	}
	h.fleets.awaitWelcome()
	inParallel(callers, len(h.groups), func(i int) { h.reserve(i) })
	for range processes {
		h.addNode()
	}

	soaking, end := context.WithTimeout(ctx, *soakTime)
	defer end()
	var running sync.WaitGroup
	every := func(what string, interval time.Duration, do func(n int)) {
		running.Go(func() {
			n, ticker := 0, time.NewTicker(interval)
			defer ticker.Stop()
			for ; soaking.Err() == nil; n++ {
				do(n)
				select {
				case <-ticker.C:
				case <-soaking.Done():
				}
			}
			row(what, "%d", n)
		})
	}
	// The last real node is the one that keeps dying, so the jobs stay off it.
	steady := placement.Selector{"zone": "!z0", placement.NodeLabel: "!" + h.nodes[processes-1].name}
	every("groups released and reserved again", 20*time.Millisecond, func(int) { h.renew(rand.IntN(len(h.groups))) })
	every("jobs run, of which half fail", 250*time.Millisecond, func(n int) { h.runAndRead(steady, n%2) })
	every("clients that reserved and closed", time.Second, func(int) {
		c := h.dial()
		get(c.Reserve(ctx, placement.Request{Bundles: []placement.Resources{{placement.CPU: 1}}}))
		must(c.Close())
	})
	every("deaths of 100 simulated nodes and a real one", time.Minute, func(n int) {
		h.fleets[n%10].close()
		h.nodes[processes-1].kill()
		time.Sleep(10 * time.Second)
		h.fleets[n%10] = startFleet(h.address, everyTenth(n%10, simulated), *share)
		h.nodes[processes-1].run()
	})
	time.Sleep(time.Second) // For the nodes to listen.
	gauges := slices.Concat(gaugesOf(h.head), gaugesOf(h.nodes[0]))
	for range samples {
		time.Sleep(*soakTime / (samples + 1))
		for _, g := range gauges {
			g.samples = append(g.samples, g.read())
		}
	}
	running.Wait()
	await("the nodes to be back", func() bool { return h.living() == simulated+processes })
	inParallel(callers, len(h.groups), func(i int) { awaitMove(h.groups[i], nil) })
	h.places()
	row("", "the median of each quarter")
	for _, g := range gauges {
		g.report()
	}
}

// runAndRead runs a job whose workers print some lines and exit with code, and reads the lines.
func (s *site) runAndRead(where placement.Selector, code int) {
	ran, err := runJob(s.client, 2, where, "sh", "-c", fmt.Sprintf("seq 100; exit %d", code))
	var lines []client.Line
	for line, err := range ran.Logs(ctx) {
		lines = append(lines, get(line, err))
	}
	if (err != nil) != (code != 0) || len(lines) < 100 {
		log.Fatalf("a job that exits with %d gave %d lines, and: %v", code, len(lines), err)
	}
}
