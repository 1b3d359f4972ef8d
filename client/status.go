package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/internal/pb"
)

// Status sums up a cluster, in all of its namespaces. Its JSON form is what `muster status --json` prints.
type Status struct {
	// Cluster is the cluster's id.
	Cluster string      `json:"cluster"`
	Heads   []HeadInfo  `json:"heads"`
	Nodes   NodeCounts  `json:"nodes"`
	GPUs    GPUCounts   `json:"gpus"`
	Jobs    JobCounts   `json:"jobs"`
	Groups  GroupCounts `json:"groups"`
	// Waiting has the first few of the WaitingCount groups and jobs that wait, in the order of the queue.
	Waiting      []WaitInfo `json:"waiting"`
	WaitingCount int        `json:"waiting_count"`
	// Problems has the worst few of ProblemCount.
	Problems     []Problem `json:"problems"`
	ProblemCount int       `json:"problem_count"`
}

// NodeCounts counts nodes by their state.
type NodeCounts struct {
	Alive    int `json:"alive"`
	Draining int `json:"draining"`
	Dead     int `json:"dead"`
}

// GPUCounts counts the GPUs of live nodes. Used, Free, Draining and OutOfService add up to Total.
type GPUCounts struct {
	Total int `json:"total"`
	// Used are reserved, whether or not anything runs on them.
	Used float64 `json:"used"`
	Free float64 `json:"free"`
	// Draining are not used, and are on nodes that take no new work.
	Draining     float64 `json:"draining"`
	OutOfService int     `json:"out_of_service"`
	// Simulated says how many of the total are not real.
	Simulated int `json:"simulated"`
}

// JobCounts counts jobs by their state. Of those that have ended, it covers the ones that [Client.Jobs] still lists.
type JobCounts struct {
	Pending int `json:"pending"`
	Running int `json:"running"`
	// Degraded are among those that run.
	Degraded  int `json:"degraded"`
	Stopping  int `json:"stopping"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Stopped   int `json:"stopped"`
}

// GroupCounts counts live groups by their state, without those that hold the roles of jobs.
type GroupCounts struct {
	Pending      int `json:"pending"`
	Created      int `json:"created"`
	Rescheduling int `json:"rescheduling"`
}

// A WaitInfo is a group or job that does not yet hold all of its bundles.
type WaitInfo struct {
	// Subject is [SubjectJob] or [SubjectGroup].
	Subject   Subject   `json:"subject"`
	Name      string    `json:"name"`
	ID        string    `json:"id"`
	Namespace string    `json:"namespace"`
	Created   time.Time `json:"created"`
	// Reason and Infeasible are as in [GroupInfo].
	Reason     string `json:"reason"`
	Infeasible bool   `json:"infeasible,omitempty"`
}

// A Problem is something that is wrong now, or a failure of the last 15 minutes. Its fields are as in [Event].
type Problem struct {
	Severity  Severity `json:"severity"`
	Subject   Subject  `json:"subject"`
	Name      string   `json:"name,omitempty"`
	ID        string   `json:"id,omitempty"`
	Namespace string   `json:"namespace,omitempty"`
	Message   string   `json:"message"`
}

// Status sums up the cluster. The answer is small however large that is. It takes some seconds if a head is silent.
func (c *Client) Status(ctx context.Context) (Status, error) {
	var heads []HeadInfo
	var headsErr error
	var asking sync.WaitGroup
	asking.Go(func() { heads, headsErr = c.Heads(ctx) })
	sum, err := ask(ctx, c, pb.HeadClient.GetSummary, &pb.Empty{})
	asking.Wait()
	if err = cmp.Or(err, headsErr); err != nil {
		return Status{}, err
	}
	status := describeSummary(sum)
	status.Heads = heads
	for _, head := range slices.Backward(heads) {
		if head.State == HeadDown {
			down := Problem{Severity: SeverityError, Subject: SubjectHead, Name: head.Address, Message: fmt.Sprintf("head %s is down: %s", head.Address, head.Reason)}
			status.Problems = slices.Insert(status.Problems, 0, down)
			status.ProblemCount++
		}
	}
	return status, nil
}

func describeSummary(sum *pb.Summary) Status {
	nodes, gpus, jobs, groups := sum.Nodes, sum.Gpus, sum.Jobs, sum.Groups
	return Status{
		Cluster: sum.Cluster, WaitingCount: int(sum.WaitCount), ProblemCount: int(sum.ProblemCount),
		Nodes: NodeCounts{Alive: int(nodes.Alive), Draining: int(nodes.Draining), Dead: int(nodes.Dead)},
		GPUs: GPUCounts{
			Total: int(gpus.Total), Used: gpus.Used, Free: gpus.Free, Draining: gpus.Draining, OutOfService: int(gpus.OutOfService), Simulated: int(gpus.Simulated),
		},
		Jobs: JobCounts{
			Pending: int(jobs.Pending), Running: int(jobs.Running), Degraded: int(jobs.Degraded), Stopping: int(jobs.Stopping),
			Succeeded: int(jobs.Succeeded), Failed: int(jobs.Failed), Stopped: int(jobs.Stopped),
		},
		Groups: GroupCounts{Pending: int(groups.Pending), Created: int(groups.Created), Rescheduling: int(groups.Rescheduling)},
		Waiting: each(sum.Waits, func(w *pb.Summary_Wait) WaitInfo {
			return WaitInfo{
				Subject: describeSubject(w.Subject), Name: w.Name, ID: w.Id, Namespace: w.Namespace, Created: timeOf(w.CreatedUnixNano),
				Reason: cmp.Or(w.Reason, notLookedAt), Infeasible: w.Infeasible,
			}
		}),
		Problems: each(sum.Problems, func(problem *pb.Event) Problem {
			e := describeEvent(problem)
			return Problem{Severity: e.Severity, Subject: e.Subject, Name: e.Name, ID: e.ID, Namespace: e.Namespace, Message: e.Message}
		}),
	}
}
