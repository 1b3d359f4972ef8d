package node

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
)

// health keeps the faults of a node's GPUs, and tells a worker's crash on one from a failure of its own.
type health struct {
	// examine is a gpu.Machine's, and may be nil.
	examine func(index int) string
	// report is called once for each faulty GPU.
	report func(index int, cause string)
	// patience bounds the wait for the leader to act on a report.
	patience time.Duration
	faulty   sync.Map
}

func (h *health) fail(index int, cause string) {
	if _, known := h.faulty.LoadOrStore(index, true); !known {
		h.report(index, cause)
	}
}

// excuse holds back the news of a crash on a faulty GPU until ctx ends, which it does when the leader
// evicts the worker. The exit then counts as part of that, and the bundle moves even if no restart is left. It reports whether it did.
func (h *health) excuse(ctx context.Context, order *pb.WorkerOrder, exit *pb.Exit) bool {
	if exit.Code == 0 || ctx.Err() != nil || order.Accelerator != "" {
		return false
	}
	for _, index := range order.Gpus {
		if h.examine != nil {
			if cause := h.examine(int(index)); cause != "" {
				h.fail(int(index), cause)
			}
		}
	}
	if slices.ContainsFunc(order.Gpus, func(index uint32) bool { _, faulty := h.faulty.Load(int(index)); return faulty }) {
		timing.Pause(ctx, h.patience)
		return true
	}
	return false
}
