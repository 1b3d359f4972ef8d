package worker_test

import (
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/worker"
)

// awaitTelemetry returns the first that satisfies a condition.
func awaitTelemetry(t *testing.T, c *client.Client, holds func(client.Telemetry) bool) client.Telemetry {
	t.Helper()
	for start := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		now, err := c.Telemetry(t.Context())
		if err == nil && holds(now) {
			return now
		} else if err != nil || time.Since(start) > time.Minute {
			t.Fatalf("waited in vain, with %+v (%v)", now, err)
		}
	}
}

func TestTheLeaderLearnsOfTransfersEvenOfWorkersThatHaveEnded(t *testing.T) {
	cluster, group := start(t, clustertest.Config{})
	pool := spawn(t, group, "pool")
	joinAll(t, pool.workers, worker.WithBackends("tcp"))
	from, to := serve(t, pool.workers[0], prefill), serve(t, pool.workers[1], decode)
	moved := move(t, from, to)
	pool.crash(t, 1)

	cached := func(transfer client.TransferInfo) bool { return transfer.Kind == "kvcache" }
	all := awaitTelemetry(t, cluster.Observer(), func(now client.Telemetry) bool {
		return slices.ContainsFunc(now.Transfers, cached) && len(now.Throughput[moved.Backend]) == 120
	})
	got := all.Transfers[slices.IndexFunc(all.Transfers, cached)]
	want := client.TransferInfo{
		Group: group.ID(), Role: to.Role(), Rank: 1, Node: to.Node(), Peer: from.String(), Backend: moved.Backend, Kind: "kvcache",
		Bytes: uint64(moved.Bytes), Operations: got.Operations, BytesPerSecond: got.BytesPerSecond, First: got.First, Last: got.Last,
	}
	if got != want || got.Operations == 0 || got.BytesPerSecond <= 0 {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if !slices.ContainsFunc(all.Transfers, func(t client.TransferInfo) bool { return t.Kind == "collective" && t.Backend == "tcp" }) {
		t.Errorf("the group is not among %+v", all.Transfers)
	}
	if len(all.GPUs) > 0 {
		t.Errorf("simulated GPUs have readings: %+v", all.GPUs)
	}
}
