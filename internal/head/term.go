package head

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

// term is one spell of leadership.
type term struct {
	contract.Leader
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	rounds  rounds
	census  latestCensus
}

// followElections runs the leader's actors whenever this head leads, until ctx ends.
func (h *head) followElections(ctx context.Context, r *replica) {
	defer h.stepDown()
	for {
		select {
		case <-ctx.Done():
			return
		case leads := <-r.raft.LeaderCh():
			h.stepDown() // Two elections won in a row may come as two trues.
			if !leads {
				continue
			}
			if err := h.lead(ctx, r); err != nil && ctx.Err() == nil {
				h.Log.Warn("won an election, but could not take over", zap.Error(err))
			}
		}
	}
}

func (h *head) lead(ctx context.Context, r *replica) error {
	number := r.raft.CurrentTerm()
	// Only a cluster's first name stands. Once this entry is applied, so are all of earlier terms.
	if err := r.commit(&pb.Entry{Decision: &pb.Entry_NameCluster_{NameCluster: &pb.Entry_NameCluster{Id: ledger.NewID(), Leader: h.address, Term: number}}}); err != nil {
		return err
	}
	if err := h.checkForRival(ctx, r); err != nil {
		r.end(err)
		return err
	}
	leader, err := actors.StartLeader(h.system, contract.LeaderConfig{
		Ledger: h.ledger, Commit: func(entries ...*pb.Entry) []error { return h.commitCounting(r, entries) }, Term: number, Heads: h.heads,
		Members: h.gossip, Refuses: h.refuses, Timing: h.Timing, Log: h.Log,
		Planned: func(took time.Duration) { h.metrics.PlacementTime.Observe(took.Seconds()) },
	})
	if err != nil {
		return err
	}
	t := &term{Leader: leader}
	t.ctx, t.cancel = context.WithCancel(ctx)
	t.running.Go(func() { h.tendMembers(t.ctx, r) })
	t.running.Go(func() { h.seekNodes(t.ctx) })
	t.running.Go(func() { h.tellWaits(t.ctx, r) })
	h.term.Store(t)
	h.Log.Info("leading the cluster", zap.Uint64("term", number))
	return nil
}

func (h *head) stepDown() {
	if t := h.term.Swap(nil); t != nil {
		t.cancel()
		t.Stop()
		t.running.Wait()
		h.Log.Info("no longer leading")
	}
}
