package head

import (
	"context"
	"runtime"
	"sync"

	"github.com/muster/muster/internal/pb"
)

// admission has the calls whose cost grows with the ledger take turns. Were all of a burst run at once, each
// would hold a copy of the ledger, and together they would keep gossip, raft and leases from the CPUs.
// The zero value admits everything.
type admission struct {
	// scans read all of the ledger, and searches may take seconds.
	scans, searches turns
	// copies are lists of groups, from their scan until they have been sent.
	copies turns
}

func newAdmission() admission {
	n := max(1, runtime.GOMAXPROCS(0)/4)
	return admission{scans: make(turns, n), searches: make(turns, n), copies: make(turns, max(4, n))}
}

// of returns the turns that a method takes for all of its time.
func (a admission) of(method string) turns {
	switch method {
	case pb.Head_ListNodes_FullMethodName, pb.Head_GetSummary_FullMethodName:
		return a.scans
	case pb.Head_Plan_FullMethodName, pb.Head_GetDemand_FullMethodName:
		return a.searches
	}
	return nil
}

// turns admit as many at once as they have room for, or everybody if they are nil.
type turns chan struct{}

// take waits for a turn, unless ctx ends first. To leave twice does no harm.
func (t turns) take(ctx context.Context) (leave func(), err error) {
	if t == nil {
		return func() {}, nil
	}
	select {
	case t <- struct{}{}:
		return sync.OnceFunc(func() { <-t }), nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
