// Command scale measures the real bin/head, with its ledger on disk, under a large cluster on one Linux machine:
//
//	make bench-scale
//	make bench-scale ARGS='-nodes 2000 ledger'
//	make bench-scale ARGS=soak
//
// The parts are:
//
//   - ledger: simulated nodes of 8 GPUs, and ten groups for each node; first at a tenth of the size.
//   - links: the head's cost for each of 1,000 simulated nodes that have a TLS connection of their own.
//   - gossip: 100 real members of the gossip, in this process.
//   - processes: 50 processes of bin/node.
//   - soak: groups, jobs, clients and nodes that come and go. It is run only when it is named.
//
// A simulated node is the real node's tree of actors, on a real link. It has no workers, and no part in the gossip.
// A run fails if the head loses or moves a group, or buries a node that lives. A missed target is only marked.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/auth"
)

var (
	bin      = flag.String("bin", "bin", "the folder of head and node")
	nodes    = flag.Int("nodes", 10_000, "ledger: how many nodes; a multiple of 100")
	share    = flag.Int("share", 100, "ledger: how many nodes share a connection")
	skew     = flag.Float64("skew", 1.5, "ledger: a group has n bundles, from 1 to 64, with a likelihood of n^-skew")
	soakTime = flag.Duration("soak", 20*time.Minute, "soak: for how long")
)

var (
	ctx   = context.Background()
	token = auth.NewToken()
	keys  = get(auth.NewKeys([]byte(token)))
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *nodes < 100 || *nodes%100 != 0 || *share < 1 {
		log.Fatal("-nodes must be a multiple of 100, and -share at least 1")
	}
	parts := map[string]func(){"ledger": ledger, "links": links, "gossip": gossip, "processes": processes, "soak": soak}
	chosen := flag.Args()
	if len(chosen) == 0 {
		chosen = []string{"ledger", "links", "gossip", "processes"}
	}
	for _, name := range chosen {
		if parts[name] == nil {
			log.Fatalf("there is no part %q: see go doc ./bench/scale", name)
		}
	}
	for _, name := range chosen {
		parts[name]()
		fmt.Println()
	}
}

// must ends the run, and with it every process that it has started. Their folders stay, with their logs.
func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func get[T any](value T, err error) T {
	must(err)
	return value
}

func await(what string, holds func() bool) {
	for start := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > 5*time.Minute {
			log.Fatal("waited in vain for ", what)
		}
	}
}

// inParallel has so many callers make n calls between them.
func inParallel(callers, n int, call func(i int)) {
	var next atomic.Int64
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				call(i)
			}
		})
	}
	all.Wait()
}
