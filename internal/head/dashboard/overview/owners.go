package overview

import (
	"cmp"
	"slices"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

// An overview lists the front of the queue, the largest of the placed, and the jobs that ended last.
const (
	maxWaiting = 200
	maxPlaced  = 2000
	maxEnded   = 100
)

// group is what is noted of every group. It holds only what may be kept after a view.
type group struct {
	id      string
	request *pb.Request
	bundles []*pb.Bundle
	// rank orders the groups of one list, least first.
	rank [4]int64
}

// census has the groups that an overview may list.
type census struct{ waiting, placed, ended []group }

func (c *census) count(s *ledger.State, record *pb.Group) {
	g, job, age := group{id: record.Id, request: record.Request, bundles: record.Bundles}, s.Jobs[record.Id], int64(record.Age)
	switch {
	case record.State == pb.Group_REMOVED && job == nil:
	case record.State == pb.Group_REMOVED:
		g.rank = [4]int64{-job.EndedUnixNano, age}
		c.ended = append(c.ended, g)
	case s.IsWaiting(g.id):
		// The order of placement.Entry.Compare. An entry for each of a full queue would hold the ledger too long.
		g.rank = [4]int64{-int64(g.request.Priority), unless(ledger.Repairing(record)), int64(s.QueueAge(record)), age}
		c.waiting = append(c.waiting, g)
	default:
		gpus := 0
		for _, bundle := range g.bundles {
			gpus += len(bundle.Gpus)
		}
		g.rank = [4]int64{-int64(gpus), unless(job != nil), age}
		c.placed = append(c.placed, g)
	}
}

func unless(first bool) int64 {
	if first {
		return 0
	}
	return 1
}

func foremost(groups []group, limit int) []group {
	slices.SortFunc(groups, func(a, b group) int { return slices.Compare(a.rank[:], b.rank[:]) })
	return groups[:min(limit, len(groups))]
}

// describeOwner leaves out the place in the queue.
func describeOwner(status *pb.GroupStatus) *pb.Overview_Owner {
	g := status.Group
	owner := &pb.Overview_Owner{
		Id: g.Id, Name: cmp.Or(g.Request.Name, g.Id), Namespace: ledger.Namespace(g.Request.Namespace), Priority: g.Request.Priority,
		State: g.State.String(), Reason: cmp.Or(g.Cause, status.Reason), Infeasible: status.Infeasible,
		CreatedMs: g.CreatedUnixNano / 1e6, Ended: g.State == pb.Group_REMOVED,
	}
	if job := status.Job; job != nil {
		owner.Job, owner.Name, owner.EndedMs, owner.Reason = true, job.Name, job.EndedUnixNano/1e6, cmp.Or(job.Cause, job.Failure.GetExit().GetCause(), status.Reason)
		switch {
		case owner.Ended:
			owner.State = job.Outcome.String()
		case job.Outcome != pb.Job_UNDECIDED:
			owner.State = "STOPPING"
		case g.State == pb.Group_RESCHEDULING:
			owner.State = "DEGRADED"
		case g.State != pb.Group_PENDING:
			owner.State = "RUNNING"
		}
	}
	for i, bundle := range g.Bundles {
		if ledger.Hole(bundle) {
			continue
		}
		gpus := g.Request.Bundles[i].Resources[placement.GPU]
		owner.Bundles++
		if owner.GpusWanted += gpus; ledger.Held(bundle) && !owner.Ended {
			owner.GpusHeld += gpus
		}
	}
	for _, role := range g.Roles {
		for i, instance := range role.Instances {
			if !owner.Job && ledger.Ended(instance) {
				continue
			}
			size := uint32(len(ledger.BundlesOf(role.Spec, i)))
			owner.Workers, owner.Restarts = owner.Workers+size, owner.Restarts+instance.Restarts
			for _, worker := range instance.Workers {
				if worker.State == pb.Worker_READY && instance.State == pb.Instance_RUNNING {
					owner.Ready++
				}
			}
		}
	}
	return owner
}
