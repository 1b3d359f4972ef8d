package main

import (
	"fmt"
	"time"
)

// links takes the difference between a head with no nodes, and with 1,000 that hold nothing.
func links() {
	const nodes, while = 1000, 20 * time.Second
	fmt.Printf("%d simulated nodes, each with a TLS connection of its own\n", nodes)
	s := newSite()
	defer s.close()
	head := s.head.process()
	idle := load(while, head)[0]
	memory, descriptors, goroutines, cpu := head.resident(), head.descriptors(), s.head.goroutines(), head.cpu()

	var all fleets
	row("all have joined after", "%.1f s", timed(func() {
		all = startFleets(s.address, nodes, 1)
		all.awaitWelcome()
	}).Seconds())
	defer all.close()
	row("the head's CPU for each to join", "%.1f ms", (head.cpu()-cpu).Seconds()*1000/nodes)
	busy := load(while, head)[0]
	row("the idle head takes, of a core", "%.1f%%; with no nodes, %.1f%%", busy, idle)
	row("so each node costs it", "%.0f KiB, %.0f µs of CPU a second, %.1f goroutines, %.1f descriptors",
		(head.resident()-memory)/1024/nodes, (busy-idle)*1e4/nodes, (s.head.goroutines()-goroutines)/nodes, float64(head.descriptors()-descriptors)/nodes)
	s.requireLiving(nodes)
}
