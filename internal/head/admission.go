package head

import (
	"context"
	"runtime"
	"sync"

	"github.com/muster/muster/internal/pb"
)

// admission has the calls whose cost grows with the ledger take turns. Were all of a burst run at once, each
// would hold a copy of the ledger, and together they would keep gossip, raft and leases from the CPUs.
// It has a queue for each such method, and the zero value admits everything.
type admission map[string]chan struct{}

func newAdmission() admission {
	turns := max(1, runtime.GOMAXPROCS(0)/4)
	lists, searches := make(chan struct{}, turns), make(chan struct{}, turns) // A search may take seconds.
	return admission{
		pb.Head_ListNodes_FullMethodName: lists, pb.Head_GetSummary_FullMethodName: lists,
		pb.Head_Plan_FullMethodName: searches, pb.Head_GetDemand_FullMethodName: searches,
	}
}

// enter waits for a method's turn, unless ctx ends first. To leave twice does no harm.
func (a admission) enter(ctx context.Context, method string) (leave func(), err error) {
	queue := a[method]
	if queue == nil {
		return func() {}, nil
	}
	select {
	case queue <- struct{}{}:
		return sync.OnceFunc(func() { <-queue }), nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// enterAsList is for a call that takes its turn among the lists for only a part of its time.
func (a admission) enterAsList(ctx context.Context) (leave func(), err error) {
	return a.enter(ctx, pb.Head_ListNodes_FullMethodName)
}
