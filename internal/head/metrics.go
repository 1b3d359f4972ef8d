package head

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/head/disk"
	"github.com/muster/muster/internal/observe/metrics"
)

func (h *head) measure(emit metrics.Emit) {
	m, leads, r := h.metrics, h.term.Load(), h.replica.Load()
	emit(m.Leader, metrics.Truth(leads != nil))
	emit(m.HasLeader, metrics.Truth(h.redirect().Leader != ""))
	emit(m.DiskFull, metrics.Truth(is[*disk.FullError](h.closed())))
	emit(m.DiskHung, metrics.Truth(is[*disk.HungError](h.closed())))
	if r == nil {
		return
	}
	emit(m.Term, float64(r.raft.CurrentTerm()))
	emit(m.Index, float64(h.index()))
	if leads != nil {
		emit(m.Heads, float64(len(slices.DeleteFunc(slices.Clone(r.members()), lacksVote))))
		leads.census.take(h.ledger).emit(m, emit)
	}
}

// countCall takes a method that the head serves, since gRPC refuses others before any interceptor. A stream has no start.
func (h *head) countCall(method string, start time.Time, err error) {
	code := status.Code(err)
	if _, coded := status.FromError(err); !coded {
		code = status.FromContextError(err).Code() // As gRPC will.
	}
	method = strings.TrimPrefix(method, "/muster.v1.")
	if h.metrics.RPCs.WithLabelValues(method, code.String()).Inc(); !start.IsZero() {
		h.metrics.RPCTime.WithLabelValues(method).Observe(time.Since(start).Seconds())
	}
}
