package actors

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

// An instance's life, as pure steps:
//
//	WAITING ──► RUNNING ──► STOPPING ──► SUCCEEDED, FAILED or STOPPED
//	   ▲                        │
//	   └────────────────────────┘ after a lost node, an eviction, or a failure within the budget
//
// What follows STOPPING is decided only when every worker is accounted for. The
// peers of a worker on a dead node often crash before the death is known, and
// that must not spend the budget. Nor does any exit, once the instance is evicted.

// advanceInstances returns the instances of a group that have a step to take.
func advanceInstances(group *pb.Group, heard reports) (updates []*pb.Entry_SetInstances_Update) {
	for _, role := range group.Roles {
		for i, before := range role.Instances {
			if ledger.Ended(before) {
				continue
			}
			if after := (gang{group, role, i, heard}).advance(); !proto.Equal(before, after) {
				updates = append(updates, &pb.Entry_SetInstances_Update{Role: role.Spec.Id, Index: uint32(i), Instance: after})
			}
		}
	}
	return updates
}

// gang is one instance in its setting.
type gang struct {
	group *pb.Group
	role  *pb.Role
	index int
	heard reports
}

func (g gang) instance() *pb.Instance { return g.role.Instances[g.index] }
func (g gang) bundles() []uint32      { return ledger.BundlesOf(g.role.Spec, g.index) }
func (g gang) hostsActors() bool      { return g.role.Spec.Program.Actor != "" }

func (g gang) retiring() bool { return g.index >= len(ledger.Kept(g.role)) }

func (g gang) anyBundle(is func(*pb.Bundle) bool) bool {
	return slices.ContainsFunc(g.bundles(), func(b uint32) bool { return is(g.group.Bundles[b]) })
}

func (g gang) placed() bool { return ledger.Placed(g.group, g.role, g.index) }
func (g gang) counts() bool { return ledger.Counts(g.group, g.role, g.index) }

// eviction says why it must make way, or returns "".
func (g gang) eviction() string {
	for _, b := range g.bundles() {
		if cause := g.group.Bundles[b].Leaving; cause != "" {
			return cause
		}
	}
	if g.retiring() {
		return "its role was scaled down"
	}
	return ""
}

func (g gang) workerID(position int) *pb.WorkerId {
	return &pb.WorkerId{
		Group: g.group.Id, Role: g.role.Spec.Id,
		Index: uint32(g.index*len(g.bundles()) + position), Generation: g.instance().Generation,
	}
}

// rank counts across a whole Spawn for actors, which restart one by one, and within the instance otherwise.
func (g gang) rank(position int) (rank, worldSize int) {
	if g.hostsActors() {
		return g.index, len(g.role.Spec.Bundles)
	}
	return position, len(g.bundles())
}

func (g gang) advance() *pb.Instance {
	next := proto.CloneOf(g.instance())
	if next.State == pb.Instance_WAITING {
		g.start(next)
		return next
	}
	g.observe(next)
	g.dropTails(next)
	evicted := next.State == pb.Instance_STOPPING && next.Eviction != ""
	if cause := g.eviction(); cause != "" && !evicted && !g.role.Stopping && !slices.ContainsFunc(next.Workers, lost) {
		next.State, next.Failure, next.Eviction = pb.Instance_STOPPING, nil, cause
	}
	if next.State == pb.Instance_RUNNING {
		if failure := g.firstFailure(next); failure != nil {
			next.State, next.Failure, next.Eviction = pb.Instance_STOPPING, failure, ""
		} else if !slices.ContainsFunc(next.Workers, ledger.Running) {
			next.State = pb.Instance_SUCCEEDED
		} else if g.role.Stopping {
			next.State, next.Eviction = pb.Instance_STOPPING, ""
		}
	}
	if next.State == pb.Instance_RUNNING && g.awaitsStore(next) {
		next.Store = g.findStore()
	}
	if next.State == pb.Instance_STOPPING && !slices.ContainsFunc(next.Workers, ledger.Running) {
		g.conclude(next)
	}
	return next
}

func (g gang) start(next *pb.Instance) {
	switch {
	case g.role.Stopping:
		next.State = pb.Instance_STOPPED
	case g.anyBundle((*pb.Bundle).GetRemoved):
		next.State, next.Failure, next.Eviction = pb.Instance_STOPPED, nil, ledger.Shrunk
	case !g.role.Gated && !g.retiring() && g.group.State != pb.Group_PENDING && g.placed():
		next.State, next.Workers, next.Store = pb.Instance_RUNNING, nil, nil
		next.Generation = max(next.Generation, next.GenerationFloor) + 1
		for _, b := range g.bundles() {
			bundle := g.group.Bundles[b]
			next.Workers = append(next.Workers, &pb.Worker{State: pb.Worker_STARTING, Node: bundle.Node, BundleGeneration: bundle.Generation})
		}
	}
}

// observe brings the workers up to date with their bundles and their nodes' reports.
func (g gang) observe(next *pb.Instance) {
	// An instance that lies wholly on dead nodes holds up nobody, so it is left
	// as it is until a bundle moves. If the nodes were only cut off, it runs on.
	mayReturn := next.State == pb.Instance_RUNNING && !g.role.Stopping &&
		!g.anyBundle(func(bundle *pb.Bundle) bool { return !bundle.Lost })

	for position, worker := range next.Workers {
		if !ledger.Running(worker) {
			continue
		}
		b := g.bundles()[position]
		bundle, report := g.group.Bundles[b], g.reportOf(position)
		switch {
		case report.GetExit() != nil:
			worker.State, worker.Exit, worker.Reach = pb.Worker_EXITED, report.Exit, nil
		case bundle.Generation != worker.BundleGeneration, bundle.Lost && !mayReturn:
			worker.State, worker.Reach = pb.Worker_LOST, nil
		case report.GetReach() != nil:
			worker.State, worker.Reach = pb.Worker_READY, report.Reach
		}
	}
}

// dropTails leaves their last lines only to the worker that is blamed. Each step of an instance stores all
// of it again, so those of a large gang in a crash loop would fill the heads' disks. The job's log has them.
func (g gang) dropTails(next *pb.Instance) {
	blamed := g.firstFailure(next).GetExit()
	for _, worker := range next.Workers {
		if worker.Exit.GetTail() != "" && worker.Exit != blamed {
			worker.Exit = proto.CloneOf(worker.Exit) // It may be a report's.
			worker.Exit.Tail = ""
		}
	}
}

func (g gang) reportOf(position int) *pb.WorkerReport {
	id := keyOf(g.workerID(position))
	for _, report := range g.heard.of(g.group, g.bundles()[position]).GetWorkers() {
		if keyOf(report.Id) == id {
			return report
		}
	}
	return nil
}

// firstFailure blames a lost worker if there is one, or else the first that failed by
// itself, going by the nodes' clocks.
// An actor has no end of its own, so for one any exit is a failure.
func (g gang) firstFailure(instance *pb.Instance) (first *pb.Failure) {
	for position, worker := range instance.Workers {
		exit := worker.Exit
		if lost(worker) {
			exit = &pb.Exit{Code: 1, Cause: "its bundle was lost with a node", Lost: true}
		} else if exit == nil || exit.Stopped && instance.State != pb.Instance_RUNNING || exit.Code == 0 && !g.hostsActors() {
			continue
		}
		if first == nil || exit.UnixNano < first.Exit.UnixNano {
			rank, _ := g.rank(position)
			first = &pb.Failure{Role: g.role.Spec.Name, Instance: uint32(g.index), Rank: uint32(rank), Node: worker.Node, Exit: exit}
		}
	}
	return first
}

func (g gang) conclude(next *pb.Instance) {
	budget := g.role.Spec.MaxRestarts
	if !g.role.Stopping && next.Eviction == "" { // The first to be reported need not have been the first.
		next.Failure = cmp.Or(g.firstFailure(next), next.Failure)
	}
	switch {
	case g.role.Stopping:
		next.State = pb.Instance_STOPPED
	case next.Eviction != "" && !g.hostsActors() && !slices.ContainsFunc(next.Workers, unfinished):
		next.State, next.Eviction = pb.Instance_SUCCEEDED, "" // The order to stop came too late to matter.
	case next.Eviction != "", slices.ContainsFunc(next.Workers, lost):
		next.State = pb.Instance_WAITING
		if g.hostsActors() && budget == 0 { // Its callers count on state that a new one would not have.
			next.State = pb.Instance_FAILED
		}
	case next.Restarts < budget && !next.Failure.GetExit().GetUnstartable():
		next.State = pb.Instance_WAITING
		next.Restarts++
	default:
		next.State = pb.Instance_FAILED
	}
}

func lost(worker *pb.Worker) bool { return worker.State == pb.Worker_LOST }

// unfinished is false only for a worker that succeeded by itself. One that is told to stop may well exit with 0.
func unfinished(worker *pb.Worker) bool {
	return worker.Exit == nil || worker.Exit.Code != 0 || worker.Exit.Stopped
}

// workerKey is a pb.WorkerId within one group, as a map's key.
type workerKey struct {
	role       string
	index      uint32
	generation uint64
}

func keyOf(id *pb.WorkerId) workerKey {
	return workerKey{id.GetRole(), id.GetIndex(), id.GetGeneration()}
}
