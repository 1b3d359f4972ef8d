package actors

import (
	"fmt"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
)

// groupActor makes the nodes run what the ledger says of one group, and records what they report.
type groupActor struct {
	*leaderTree
	stepper
	id      string
	reports reports
	sent    map[uint32]sentOrder
	// repairBy is when the group gives up its other bundles; zero unless it waits for lost ones.
	repairBy time.Time
	alarm    *time.Timer
	// relinked means that some node may lack a bundle that it had confirmed.
	relinked bool
	// rested means that it has left the group to its successor.
	rested bool
}

// sentOrder is the last order that a bundle was given, without its fence.
type sentOrder struct {
	on    *link.Link
	order *pb.BundleOrder
}

func newGroupActor(l *leaderTree, id string, news changed) *groupActor {
	return &groupActor{leaderTree: l, id: id, relinked: news.relinked, reports: reports{}, sent: map[uint32]sentOrder{}}
}

func (a *groupActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		a.stepSoon(ctx)
	case changed:
		if a.relinked = a.relinked || m.relinked; a.rested {
			ctx.Send(ctx.Parent(), wake{[]string{a.id}, m})
		}
		a.stepSoon(ctx)
	case *pb.BundleReport:
		if m.Id.Generation >= a.reports[m.Id.Index].GetId().GetGeneration() {
			a.reports[m.Id.Index] = m
			a.stepSoon(ctx)
		}
	case ledger.Freed:
		a.release(ctx, m)
	case step:
		if a.due = false; !a.rested {
			a.step(ctx)
		}
	case *actor.Stopped, *actor.Restarting:
		a.setDeadline(ctx, false)
	}
}

// step sends the orders that follow from the ledger as it is, and then proposes
// the next entry, if any. Committing that brings another step.
func (a *groupActor) step(ctx actor.Context) {
	var next *pb.Entry
	var orders []nodeOrder
	var fence *pb.Fence
	var title string
	a.config.Ledger.View(func(s *ledger.State) {
		if group := s.Groups[a.id]; group != nil && group.State != pb.Group_REMOVED {
			settled := a.settled(s, group)
			orders = ordersFor(group, s.Nodes, settled)
			next, fence, title = a.next(ctx, group, settled), a.fence(s), s.Title(group)
			a.rested = ledger.AtRest(group)
		}
	})
	for _, o := range orders {
		to := a.linkTo(o.node)
		if last := a.sent[o.Id.Index]; to != nil && (last.on != to || !sameOrder(last.order, o.BundleOrder)) {
			a.sent[o.Id.Index] = sentOrder{to, o.BundleOrder}
			ctx.Request(to.PID(nodeID(o.node)), &pb.BundleOrder{
				Fence: fence, Id: o.Id, Gpus: o.Gpus, GpuShare: o.GpuShare, Accelerator: o.Accelerator, Workers: o.Workers, Stores: o.Stores,
			})
		}
	}
	if a.rested {
		ctx.Send(ctx.Parent(), resting{a.id})
	} else if next != nil && a.commit(next) && next.GetEvictGroup() != nil {
		a.config.Log.Warn(title+" was not repaired in time, and queues again", zap.Duration("after", a.config.Timing.Repair))
	}
}

// sameOrder spares empty bundles the comparison by reflection, since all else follows from the generation.
func sameOrder(a, b *pb.BundleOrder) bool {
	if len(a.Workers)+len(a.Stores)+len(b.Workers)+len(b.Stores) == 0 {
		return a.Id.Generation == b.Id.Generation
	}
	return proto.Equal(a, b)
}

// settled returns the generation up to which bundles need no order, and no report. So to repair a group that runs nothing costs only what it has lost.
func (a *groupActor) settled(s *ledger.State, group *pb.Group) uint64 {
	if a.relinked || len(group.Roles) > 0 {
		return 0
	}
	return s.Confirmed(a.id)
}

func (a *groupActor) next(ctx actor.Context, group *pb.Group, settled uint64) *pb.Entry {
	overdue := lateRepair(group)
	a.setDeadline(ctx, overdue != nil)

	if updates := advanceInstances(group, a.reports); len(updates) > 0 {
		return &pb.Entry{Decision: &pb.Entry_SetInstances_{SetInstances: &pb.Entry_SetInstances{Group: a.id, Updates: updates, Revision: group.Revision}}}
	}
	if !a.repairBy.IsZero() && !time.Now().Before(a.repairBy) {
		return overdue
	}
	if !ledger.Unconfirmed(group) || !ledger.Whole(group) {
		return nil
	}
	if reason := a.reports.unconfirmed(group, settled); reason != "" {
		a.config.Ledger.ExplainConfirmation(a.id, reason)
		return nil
	}
	return &pb.Entry{Decision: &pb.Entry_ConfirmGroup_{ConfirmGroup: &pb.Entry_ConfirmGroup{Id: a.id, Generation: ledger.Generation(group)}}}
}

// lateRepair returns what to do once a group's repair has taken too long, or nil if it may wait for ever.
func lateRepair(group *pb.Group) *pb.Entry {
	order := &pb.Entry_GroupRef{Id: group.Id}
	switch {
	case !ledger.Repairing(group) || !slices.ContainsFunc(group.Bundles, ledger.Held):
	case group.Job != group.Id || !ledger.Viable(group):
		return &pb.Entry{Decision: &pb.Entry_EvictGroup{EvictGroup: order}}
	case len(ledger.Stranded(group)) > 0:
		return &pb.Entry{Decision: &pb.Entry_ReleaseStranded{ReleaseStranded: order}}
	}
	return nil
}

// setDeadline starts the repair's clock, lets it run on, or stops it.
func (a *groupActor) setDeadline(ctx actor.Context, on bool) {
	switch self := ctx.Self(); {
	case on && a.alarm == nil:
		a.repairBy = time.Now().Add(a.config.Timing.Repair)
		a.alarm = time.AfterFunc(a.config.Timing.Repair, func() { a.system.Root.Send(self, changed{}) })
	case !on && a.alarm != nil:
		a.alarm.Stop()
		a.repairBy, a.alarm = time.Time{}, nil
	}
}

// reports holds the latest word of each bundle of a group, by index.
type reports map[uint32]*pb.BundleReport

// of returns the report of a bundle in its present place, or nil.
func (r reports) of(group *pb.Group, bundle uint32) *pb.BundleReport {
	if report := r[bundle]; report != nil && report.Id.Generation == group.Bundles[bundle].Generation {
		return report
	}
	return nil
}

// unconfirmed says what the first bundle that is not yet held waits for.
func (r reports) unconfirmed(group *pb.Group, settled uint64) string {
	for i, bundle := range group.Bundles {
		if !ledger.Held(bundle) || bundle.Removed || bundle.Generation <= settled { // It is not needed now, or was confirmed before.
			continue
		}
		if report := r.of(group, uint32(i)); report == nil {
			return fmt.Sprintf("bundle %d waits for node %s to confirm it", i, bundle.Node)
		} else if !report.Held {
			return fmt.Sprintf("bundle %d waits for the earlier users of its GPUs on node %s to exit", i, bundle.Node)
		}
	}
	return ""
}
