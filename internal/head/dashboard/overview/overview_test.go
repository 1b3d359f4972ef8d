package overview

import (
	"fmt"
	"slices"
	"testing"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

type rig struct {
	*ledger.Ledger
	t     *testing.T
	index uint64
}

func (r *rig) apply(entry *pb.Entry) {
	r.t.Helper()
	r.index++
	if err := r.Apply(r.index, entry); err != nil {
		r.t.Fatal(err)
	}
}

// create queues a group of one bundle, and places it on the GPUs of node a, if any are given.
func (r *rig) create(name string, amount float64, priority int, gpus ...uint32) {
	r.t.Helper()
	id, request := ledger.NewID(), placement.Request{Name: name, Priority: priority, Bundles: []placement.Resources{{"GPU": amount}}}
	r.apply(&pb.Entry{Decision: &pb.Entry_CreateGroup_{CreateGroup: &pb.Entry_CreateGroup{Id: id, Request: ledger.RequestRecord(request)}}})
	if len(gpus) > 0 {
		r.apply(&pb.Entry{Decision: &pb.Entry_PlaceGroup_{PlaceGroup: &pb.Entry_PlaceGroup{Id: id, Bundles: []*pb.Bundle{{Node: "a", Gpus: gpus}}}}})
	}
}

func TestAnOverviewIsBoundedAndCountsTheRest(t *testing.T) {
	r := &rig{Ledger: ledger.New(), t: t}
	node := &pb.Node{Name: "a", Generation: 1, State: pb.Node_ALIVE, Resources: map[string]float64{"GPU": 3}, Gpus: []*pb.Gpu{{Index: 0}, {Index: 1}, {Index: 2}}}
	r.apply(&pb.Entry{Decision: &pb.Entry_JoinNode_{JoinNode: &pb.Entry_JoinNode{Node: node}}})
	for i := range maxPlaced + 500 {
		r.create(fmt.Sprint("sliver-", i), 0.0002, 0, 0)
	}
	r.create("large", 2, 0, 1, 2)
	for i := range maxWaiting + 50 {
		r.create(fmt.Sprint("waiting-", i), 8, i%3)
	}

	got := Take(r.Ledger)
	if len(got.Owners) != maxWaiting+maxPlaced || got.Waiting != maxWaiting+50 || got.Placed != maxPlaced+501 {
		t.Fatalf("%d owners are listed, of %d that wait and %d that are placed", len(got.Owners), got.Waiting, got.Placed)
	}
	r.View(func(s *ledger.State) {
		for i, entry := range s.Waiting()[:maxWaiting] {
			if owner := got.Owners[i]; owner.Id != entry.ID || int(owner.Place) != i+1 {
				t.Fatalf("%v stands where the queue has %s", owner, entry.Holder)
			}
		}
	})
	large, gpus := got.Owners[maxWaiting], got.Nodes[0].Gpus
	if large.Name != "large" || large.GpusHeld != 2 || gpus[2].Shares[0].Owner != large.Id || gpus[2].Shares[0].Amount != 1 {
		t.Errorf("the largest is %v, and GPU 2 is %v", large, gpus[2])
	}
	var sum float64
	for _, share := range gpus[0].Shares {
		sum += share.Amount
	}
	others := slices.ContainsFunc(gpus[0].Shares, func(share *pb.Overview_Share) bool { return share.Owner == "" })
	if len(gpus[0].Shares) > maxShares+1 || !others || fmt.Sprintf("%.4f", sum) != "0.5000" {
		t.Errorf("GPU 0 has the shares %v", gpus[0].Shares)
	}
}
