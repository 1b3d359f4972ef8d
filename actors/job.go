package actors

import (
	"slices"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

// jobActor starts a job's roles in their order, and decides when and how the job ends.
// The actor of its group runs the instances.
type jobActor struct {
	*leaderTree
	stepper
	id string
}

func (a *jobActor) Receive(ctx actor.Context) {
	switch ctx.Message().(type) {
	case *actor.Started, changed:
		a.stepSoon(ctx)
	case step:
		a.due = false
		var next *pb.Entry
		var name string
		var outcome pb.Job_Outcome
		a.config.Ledger.View(func(s *ledger.State) {
			if job := s.Jobs[a.id]; job != nil && job.EndedUnixNano == 0 {
				next, name, outcome = advanceJob(job, s.Groups[a.id]), job.Name, job.Outcome
			}
		})
		if next != nil && a.commit(next) && next.GetEndJob() != nil {
			a.config.Log.Info("job ended", zap.String("job", name), zap.Stringer("outcome", outcome))
		}
	}
}

// advanceJob returns a live job's next entry, or nil.
func advanceJob(job *pb.Job, group *pb.Group) *pb.Entry {
	active := slices.DeleteFunc(slices.Clone(group.Roles), ledger.RoleEnded)
	if job.Outcome != pb.Job_UNDECIDED {
		if len(active) > 0 {
			return nil
		}
		return &pb.Entry{Decision: &pb.Entry_EndJob_{EndJob: &pb.Entry_EndJob{Id: job.Id}}}
	}

	stop := &pb.Entry_StopJob{Id: job.Id}
	isTask := func(role *pb.Role) bool { return !role.Spec.Service }
	if stop.Failure = fatalFailure(group); stop.Failure != nil {
		stop.Outcome = pb.Job_FAILED
	} else if len(active) == 0 || slices.ContainsFunc(group.Roles, isTask) && !slices.ContainsFunc(active, isTask) {
		stop.Outcome = pb.Job_SUCCEEDED
	}
	if stop.Outcome != pb.Job_UNDECIDED {
		return &pb.Entry{Decision: &pb.Entry_StopJob_{StopJob: stop}}
	}

	roles := ledger.RolesOf(group)
	for _, role := range active {
		if role.Gated && !slices.ContainsFunc(role.Spec.After, func(id string) bool { return !roleReady(group, roles[id]) }) {
			return &pb.Entry{Decision: &pb.Entry_OpenRole{OpenRole: &pb.Entry_RoleRef{Group: job.Id, Role: role.Spec.Id}}}
		}
	}
	return nil
}

// fatalFailure returns the earliest failure in a role that can no longer have its minimum of instances.
// A command that cannot start fails the job whatever the minimum.
func fatalFailure(group *pb.Group) (first *pb.Failure) {
	for _, role := range group.Roles {
		var failures []*pb.Failure
		for _, instance := range ledger.Kept(role) {
			if instance.State == pb.Instance_FAILED {
				failures = append(failures, instance.Failure)
			}
		}
		short := role.NeedsAll || len(ledger.Kept(role))-len(failures) < int(role.Spec.MinInstances)
		for _, failure := range failures {
			if (short || failure.GetExit().GetUnstartable()) && (first == nil || failure.GetExit().GetUnixNano() < first.Exit.GetUnixNano()) {
				first = failure
			}
		}
	}
	return first
}

// roleReady reports whether every instance of a role is ready or will never run
// again. Those on dead nodes are not waited for, while the role has its minimum without them.
func roleReady(group *pb.Group, role *pb.Role) bool {
	settled := 0
	for i, instance := range ledger.Kept(role) {
		switch placed := (gang{group: group, role: role, index: i}).placed(); {
		case ledger.Ended(instance), placed && ledger.Ready(instance):
			settled++
		case placed:
			return false
		}
	}
	return settled >= int(role.GetSpec().GetMinInstances())
}
