//go:build faults

// Package network tests clusters of the real binaries, each member in a network namespace of its
// own, through kills, hangs, partitions, loss and delay. GPUs are simulated, and the time-outs are
// the ones that users get. Run it by `make test-faults`.
package network

import (
	"flag"
	"testing"

	"github.com/muster/muster/test/faults/internal/lab"
	"github.com/muster/muster/worker"
)

func TestMain(m *testing.M) {
	worker.Register("replica", newReplica)
	worker.Register("tenant", newTenant)
	worker.Main()

	// These tests mostly wait, so the number of CPUs is no reason to queue them.
	if err := flag.Set("test.parallel", "32"); err != nil {
		panic(err)
	}
	lab.Main(m)
}
