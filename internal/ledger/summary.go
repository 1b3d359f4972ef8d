package ledger

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/wording"
	"github.com/muster/muster/placement"
)

const (
	// maxSummarised is how many waits, and how many problems, a summary names.
	maxSummarised = 20
	// recently is for how many nanoseconds the failure of a job or worker counts as a problem.
	recently = 15 * 60e9
)

// Left is the cause of death of a node that was stopped in good order.
const Left = "left the cluster"

// Summary looks at each node and group once, and copies only what it names. Call it in a View.
func (l *Ledger) Summary(s *State, now int64) *pb.Summary {
	t := tally{
		State: s, since: now - recently,
		sum: &pb.Summary{Cluster: s.Cluster, Nodes: &pb.Summary_Nodes{}, Gpus: &pb.Summary_Gpus{}, Groups: &pb.Summary_Groups{}, Jobs: &pb.Summary_Jobs{}},
	}
	for _, node := range s.Nodes {
		t.node(node)
	}
	for _, group := range s.Groups {
		t.group(group)
	}
	gpus := t.sum.Gpus
	gpus.Used = float64(gpus.Total-gpus.OutOfService) - gpus.Free - gpus.Draining
	for _, share := range []*float64{&gpus.Used, &gpus.Free, &gpus.Draining} {
		*share = max(0, math.Round(*share*1e4)/1e4)
	}
	for _, entry := range t.waits {
		group := s.Groups[entry.ID]
		status, about := l.Status(s, group), s.about(group)
		t.sum.Waits = append(t.sum.Waits, &pb.Summary_Wait{
			Subject: about.Subject, Name: about.Name, Id: about.Id, Namespace: about.Namespace,
			CreatedUnixNano: group.CreatedUnixNano, Reason: clip(status.Reason), Infeasible: status.Infeasible,
		})
	}
	return t.sum
}

type tally struct {
	*State
	since int64
	sum   *pb.Summary
	waits []placement.Entry
}

// among puts an item in a sorted list, unless it would not be one of the first few.
func among[T any](first []T, item T, compare func(a, b T) int) []T {
	if len(first) == maxSummarised && compare(item, first[maxSummarised-1]) > 0 {
		return first
	}
	at, _ := slices.BinarySearchFunc(first, item, compare)
	return slices.Insert(first[:min(len(first), maxSummarised-1)], at, item)
}

// problem ranks the graver first, then those of machines, which are often the cause of the others, and then the latest.
func (t *tally) problem(e *pb.Event) {
	e.Message = clip(e.Message)
	t.sum.ProblemCount++
	t.sum.Problems = among(t.sum.Problems, e, func(a, b *pb.Event) int {
		return cmp.Or(cmp.Compare(b.Severity, a.Severity), cmp.Compare(a.Subject, b.Subject), cmp.Compare(b.UnixNano, a.UnixNano), cmp.Compare(a.Message, b.Message))
	})
}

func (t *tally) node(node *pb.Node) {
	draining, gpus := t.Drains[node.Name] != nil, t.sum.Gpus
	if node.State != pb.Node_ALIVE {
		if t.sum.Nodes.Dead++; !draining && node.Cause != Left {
			t.problem(ofNode(node.Name, "", grave, "is dead: "+node.Cause))
		}
		return
	}
	free := t.Capacity.Available(node.Name)[placement.GPU]
	if gpus.Total += uint32(node.Resources[placement.GPU]); draining {
		t.sum.Nodes.Draining++
		gpus.Draining += free
	} else {
		t.sum.Nodes.Alive++
		gpus.Free += free
	}
	for _, gpu := range node.Gpus {
		if gpu.Simulated {
			gpus.Simulated++
		}
		if gpu.Fault != "" {
			gpus.OutOfService++
			t.problem(ofNode(node.Name, "", grave, outOfService(node, gpu)))
		}
	}
}

func (t *tally) group(group *pb.Group) {
	var job *pb.Job
	if group.Job == group.Id {
		job = t.Jobs[group.Id]
	}
	switch {
	case job != nil:
		t.job(job, group)
	case group.State == pb.Group_PENDING:
		t.sum.Groups.Pending++
	case group.State == pb.Group_CREATED:
		t.sum.Groups.Created++
	case group.State == pb.Group_RESCHEDULING:
		t.sum.Groups.Rescheduling++
		t.problem(t.ofGroup(group, "", warning, "has lost bundles, or must move them"))
	}
	if group.State == pb.Group_REMOVED || job.GetOutcome() != pb.Job_UNDECIDED {
		return
	}
	if group.State != pb.Group_CREATED || Growing(group) {
		t.sum.WaitCount++
		t.waits = among(t.waits, placement.Entry{
			ID: group.Id, Request: placement.Request{Priority: int(group.Request.Priority)}, Age: t.QueueAge(group), Serial: group.Age, Repair: Repairing(group),
		}, placement.Entry.Compare)
	}
	t.failures(group)
}

func (t *tally) job(job *pb.Job, group *pb.Group) {
	switch jobs := t.sum.Jobs; {
	case job.Outcome == pb.Job_UNDECIDED && group.State == pb.Group_PENDING:
		jobs.Pending++
	case job.Outcome == pb.Job_UNDECIDED:
		if jobs.Running++; Degraded(group) {
			jobs.Degraded++
			t.problem(t.ofGroup(group, "", warning, "is degraded: some of its instances have lost their place, or have failed for good"))
		}
	case job.EndedUnixNano == 0:
		jobs.Stopping++
	case job.Outcome == pb.Job_SUCCEEDED:
		jobs.Succeeded++
	case job.Outcome == pb.Job_FAILED:
		if jobs.Failed++; job.EndedUnixNano >= t.since {
			e := t.ofFailedJob(job)
			e.UnixNano = job.EndedUnixNano
			t.problem(e)
		}
	default:
		jobs.Stopped++
	}
}

// failures reports the latest recent failure of a live group's workers.
func (t *tally) failures(group *pb.Group) {
	var latest *pb.Instance
	at := t.since
	for _, role := range group.Roles {
		for _, instance := range role.Instances {
			if when := instance.Failure.GetExit().GetUnixNano(); when >= at && instance.State != pb.Instance_STOPPED {
				latest, at = instance, when
			}
		}
	}
	if latest != nil {
		e := t.ofFailedWorker(group, latest.Failure)
		e.UnixNano, e.Message = at, fmt.Sprintf("%s (%s so far)", e.Message, wording.Count(int(latest.Restarts), "restart"))
		t.problem(e)
	}
}

// Degraded reports whether a job that runs lacks instances: they have lost their place, or have failed for good.
func Degraded(group *pb.Group) bool {
	return group.State == pb.Group_RESCHEDULING || slices.ContainsFunc(group.Roles, func(role *pb.Role) bool {
		return slices.ContainsFunc(Kept(role), func(instance *pb.Instance) bool { return instance.State == pb.Instance_FAILED })
	})
}
