package head

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/pb"
)

func TestTelemetryOfNodesIsMerged(t *testing.T) {
	transfer := func(bytes uint64, idle time.Duration) *pb.Transfer {
		return &pb.Transfer{Flow: &pb.Flow{Bytes: bytes}, IdleNanos: int64(idle)}
	}
	answers := map[string]*pb.NodeTelemetry{
		"a": {Transfers: []*pb.Transfer{transfer(1, 0), transfer(9, time.Minute)}, Throughput: []*pb.Throughput{{Backend: "tcp", Bytes: []uint64{1, 2}}}},
		"c": {Transfers: []*pb.Transfer{transfer(5, time.Second)}, Throughput: []*pb.Throughput{{Backend: "tcp", Bytes: []uint64{10, 20, 30}}}, Gpus: []*pb.GpuReading{{}}},
	}
	for range maxTransfers {
		answers["a"].Transfers = append(answers["a"].Transfers, transfer(0, time.Hour))
	}
	all := mergeTelemetry([]string{"a", "b", "c"}, answers, time.Now())
	if !slices.Equal(all.Silent, []string{"b"}) || all.Gpus[0].Node != "c" || !slices.Equal(all.Throughput[0].Bytes, []uint64{10, 21, 32}) {
		t.Errorf("got %v, %v and %v", all.Silent, all.Gpus, all.Throughput)
	}
	if got := all.Transfers; len(got) != maxTransfers || got[0].Node != "c" || got[1].Flow.Bytes != 1 || got[2].Flow.Bytes != 9 {
		t.Errorf("got %d, from %v", len(got), got[:3])
	}
}

func TestCallersShareARound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r rounds
		gather := func() *pb.Telemetry { return &pb.Telemetry{} }
		first := r.share(gather)
		if r.share(gather) != first {
			t.Error("the nodes were asked twice")
		}
		if time.Sleep(time.Second); r.share(gather) == first {
			t.Error("a second later, the answer is the old one")
		}
	})
}
