package traffic

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/pb"
)

var (
	reader = &pb.WorkerOrder{Id: &pb.WorkerId{Group: "g"}, Role: "decode", Rank: 1}
	start  = time.Unix(1_000_000, 0)
)

func flowOf(peer string, bytes uint64) *pb.Flow {
	return &pb.Flow{Backend: "tcp", Kind: "weights", Peer: peer, Bytes: bytes, Operations: 1}
}

func TestASteadyFlowPlotsFlatAndThenPasses(t *testing.T) {
	var log Log
	const period = 625 * time.Millisecond // It divides no second evenly.
	for i := range 16 {
		log.Add(reader, flowOf("a", 625), period, start.Add(time.Duration(i+1)*period))
		log.Add(reader, &pb.Flow{Backend: "tcp", Sent: true, Bytes: 99}, period, start) // Its receiver lists it.
	}
	transfers, throughput := log.Recent(start.Add(12 * time.Second))
	want := slices.Concat(make([]uint64, Seconds-11), slices.Repeat([]uint64{1000}, 10), []uint64{0})
	if len(throughput) != 1 || !slices.Equal(throughput[0].Bytes, want) {
		t.Errorf("got %v", throughput)
	}
	if got := transfers[0]; len(transfers) != 1 || got.Flow.Bytes != 10_000 || got.Flow.Operations != 16 || math.Abs(got.BytesPerSecond-1000) > 1e-6 ||
		got.DurationNanos != int64(10*time.Second) || got.IdleNanos != int64(2*time.Second) || got.Group != "g" || got.Rank != 1 {
		t.Errorf("got %v", transfers)
	}

	log.Add(reader, flowOf("a", 7), period, start.Add(time.Minute))
	if transfers, _ = log.Recent(start.Add(time.Minute)); transfers[0].Flow.Bytes != 7 {
		t.Errorf("after a pause, got %v", transfers)
	}
	if transfers, throughput = log.Recent(start.Add(time.Hour)); len(transfers)+len(throughput) > 0 {
		t.Errorf("an hour later, got %v and %v", transfers, throughput)
	}
}

func TestItIsBoundedAndKeepsTheLatest(t *testing.T) {
	var log Log
	for i := range 3 * maxKept {
		log.Add(reader, flowOf(fmt.Sprint(i), 1), time.Duration(i-1)*time.Hour, start.Add(time.Duration(i)*time.Millisecond))
	}
	transfers, _ := log.Recent(start.Add(time.Minute))
	if len(log.transfers) > maxKept || len(transfers) != maxListed || transfers[0].Flow.Peer != fmt.Sprint(3*maxKept-1) {
		t.Errorf("it keeps %d, and lists %d from %v", len(log.transfers), len(transfers), transfers[0])
	}
}

func TestOnlyKnownLabelsPass(t *testing.T) {
	for _, flow := range []*pb.Flow{{Backend: "pigeon", Kind: "other"}, {Backend: "tcp", Kind: "job-17"}, flowOf(strings.Repeat("x", maxPeer+1), 0)} {
		if Check(flow) == nil {
			t.Errorf("%v passed", flow)
		}
	}
	if err := Check(flowOf("a", 1)); err != nil {
		t.Error(err)
	}
}
