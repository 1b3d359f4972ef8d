package head

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
)

// seekNodes joins the gossip of the ledger's nodes, for as long as they may yet report. That
// is how they find a head at an address that they never knew, such as a restored one.
func (h *head) seekNodes(ctx context.Context) {
	for start := time.Now(); time.Since(start) < h.Timing.MassGrace && timing.Pause(ctx, 2*h.Timing.Probe); {
		if !h.joinSomeNodes(ctx) {
			return
		}
	}
}

// joinSomeNodes reports false if gossip knows all that the ledger has as alive.
func (h *head) joinSomeNodes(ctx context.Context) bool {
	const perRound = 8 // Gossip spreads the word from there.
	var addresses []string
	h.ledger.View(func(s *ledger.State) {
		for _, node := range s.Nodes {
			if node.State == pb.Node_ALIVE {
				addresses = append(addresses, node.Address)
			}
		}
	})
	addresses = h.strangers(addresses)
	rand.Shuffle(len(addresses), func(i, j int) { addresses[i], addresses[j] = addresses[j], addresses[i] })
	var round sync.WaitGroup
	for _, address := range addresses[:min(perRound, len(addresses))] {
		round.Go(func() { _ = h.gossip.Join(ctx, address) }) // The roster judges those that stay silent.
	}
	round.Wait()
	return len(addresses) > 0
}

// checkForRival keeps a lone head whose ledger was made elsewhere, by a restore or a copy, from
// leading a cluster that has a leader. The two would grant the same GPUs. It goes by the heads that some nodes know of.
func (h *head) checkForRival(ctx context.Context, r *replica) error {
	if !r.alone() || addressOf(r.members()[0].Address) == h.address {
		return nil
	}
	joining, cancel := context.WithTimeout(ctx, h.Timing.Silence)
	defer cancel()
	h.joinSomeNodes(joining)
	var own string
	h.ledger.View(func(s *ledger.State) { own = s.Cluster })
	for _, member := range h.gossip.Members() {
		if member.Head && member.Address != h.address && h.clusterLedBy(ctx, member.Address) == own {
			return fmt.Errorf("%s holds a copy of a cluster that the head at %s still leads: stop every old head first, "+
				"or rehearse with another token", h.dir.Path(), member.Address)
		}
	}
	return nil
}

// clusterLedBy returns "" unless the head at address says that it leads.
func (h *head) clusterLedBy(ctx context.Context, address string) string {
	ctx, cancel := context.WithTimeout(ctx, h.Timing.Silence)
	defer cancel()
	var cluster *pb.Cluster
	_ = h.call(address, func(conn grpc.ClientConnInterface) (err error) {
		cluster, err = pb.NewHeadClient(conn).Describe(ctx, &pb.Empty{})
		return err
	})
	return cluster.GetId()
}
