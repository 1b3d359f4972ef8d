package head

import (
	"context"
	"runtime"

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
		pb.Head_ListGroups_FullMethodName: lists, pb.Head_ListJobs_FullMethodName: lists, pb.Head_ListNodes_FullMethodName: lists,
		pb.Head_ListWorkers_FullMethodName: lists, pb.Head_GetSummary_FullMethodName: lists,
		pb.Head_Plan_FullMethodName: searches, pb.Head_GetDemand_FullMethodName: searches,
	}
}

// run calls handle in its turn, unless ctx ends first.
func (a admission) run(ctx context.Context, method string, handle func(context.Context) error) error {
	if queue := a[method]; queue != nil {
		select {
		case queue <- struct{}{}:
			defer func() { <-queue }()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return handle(ctx)
}
