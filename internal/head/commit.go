package head

import (
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

func (h *head) commit(entry *pb.Entry) error {
	return h.withReplica(func(r *replica) error { return r.commit(entry) })
}

// commitCounting is commitAll for the leader's actors. It counts the restarts and deaths that they decide on.
func (h *head) commitCounting(r *replica, entries []*pb.Entry) []error {
	restarts := make([]int, len(entries))
	for i, entry := range entries {
		if order := entry.GetSetInstances(); order != nil {
			h.ledger.View(func(s *ledger.State) { restarts[i] = restartsIn(s.Groups[order.Group], order) })
		}
	}
	errs := r.commitAll(entries...)
	for i, entry := range entries {
		if errs[i] != nil {
			continue
		}
		h.metrics.Restarts.Add(float64(restarts[i]))
		if burial := entry.GetBuryNode(); burial != nil && burial.Cause != ledger.Left {
			h.metrics.Deaths.Inc()
		}
	}
	return errs
}

func restartsIn(group *pb.Group, order *pb.Entry_SetInstances) (restarts int) {
	if !slices.ContainsFunc(order.Updates, func(update *pb.Entry_SetInstances_Update) bool { return update.Instance.GetRestarts() > 0 }) {
		return 0
	}
	roles := ledger.RolesOf(group)
	for _, update := range order.Updates {
		if before := roles[update.Role].GetInstances(); int(update.Index) < len(before) && update.Instance.GetRestarts() > before[update.Index].Restarts {
			restarts++
		}
	}
	return restarts
}

// commit stores an entry on a majority of heads, and returns what applying it gave.
func (r *replica) commit(entry *pb.Entry) error { return r.commitAll(entry)[0] }

// commitAll is commit for each of some entries, in order. They share their writes to the disk.
func (r *replica) commitAll(entries ...*pb.Entry) []error {
	r.calls.RLock()
	defer r.calls.RUnlock()
	if r.closed {
		return slices.Repeat([]error{errNotLeader}, len(entries))
	}
	start := time.Now()
	errs, futures := make([]error, len(entries)), make([]raft.ApplyFuture, len(entries))
	for i, entry := range entries {
		entry.UnixNano = time.Now().UnixNano()
		var data []byte
		if data, errs[i] = proto.Marshal(entry); errs[i] == nil {
			futures[i] = r.raft.Apply(data, 0)
		}
	}
	for i, future := range futures {
		if future == nil {
			continue
		}
		if err := future.Error(); err != nil {
			errs[i] = fmt.Errorf("%w: %w", errNotLeader, err)
		} else {
			errs[i], _ = future.Response().(error)
			r.metrics.CommitTime.Observe(time.Since(start).Seconds())
		}
	}
	return errs
}
