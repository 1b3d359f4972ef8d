package client

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

// A JobState is a stage in a job's life.
type JobState string

// The states of a job. It has one of the last three only once its workers are gone.
const (
	JobPending   JobState = "PENDING" // Its group waits for a place.
	JobRunning   JobState = "RUNNING"
	JobStopping  JobState = "STOPPING"
	JobSucceeded JobState = "SUCCEEDED"
	JobFailed    JobState = "FAILED"
	JobStopped   JobState = "STOPPED"
)

// A WorkerState is a stage in the life of a job's worker.
type WorkerState string

// The states of a worker.
const (
	WorkerWaiting  WorkerState = "WAITING" // For a place, for another role, or to start again.
	WorkerStarting WorkerState = "STARTING"
	WorkerReady    WorkerState = "READY"
	WorkerStopping WorkerState = "STOPPING"
	WorkerExited   WorkerState = "EXITED"
	WorkerLost     WorkerState = "LOST"    // With its node.
	WorkerSkipped  WorkerState = "SKIPPED" // The job ended before it had started.
)

// JobInfo describes a job at one moment. Its JSON form is what `muster job status --json` prints.
type JobInfo struct {
	ID          string   `json:"id"`
	Name        string   `json:"name"`
	State       JobState `json:"state"`
	Namespace   string   `json:"namespace"`
	Priority    int      `json:"priority"`
	Preemptible bool     `json:"preemptible"`
	// Degraded means that the job runs without some of its instances: they have lost their place, or have failed for good.
	Degraded bool `json:"degraded,omitempty"`
	// Growing means that instances which were added to the running job do not have their place yet.
	Growing bool `json:"growing,omitempty"`
	// Reason says why the job waits, failed or was stopped. Its wording may change.
	Reason     string `json:"reason,omitempty"`
	Infeasible bool   `json:"infeasible,omitempty"`
	// Preempted is set once the job has had to give way to another, and stays set.
	Preempted *Preemption `json:"preempted,omitempty"`
	// Failure is what failed the job.
	Failure   *Failure     `json:"failure,omitempty"`
	Submitted time.Time    `json:"submitted"`
	Ended     time.Time    `json:"ended,omitzero"`
	Workers   []WorkerInfo `json:"workers"`
}

// WorkerInfo describes one worker of a job, in its latest attempt.
type WorkerInfo struct {
	Role     string      `json:"role"`
	Instance int         `json:"instance"`
	Rank     int         `json:"rank"`
	State    WorkerState `json:"state"`
	// Reason says what the worker waits for, or how it exited.
	Reason string `json:"reason,omitempty"`
	Bundle int    `json:"bundle"`
	Node   string `json:"node"`
	// GPUs holds the node's indices of the bundle's devices, for as long as the job has them.
	GPUs []int `json:"gpus"`
	// Accelerator is the kind of those devices, if that is not GPU.
	Accelerator string `json:"accelerator,omitempty"`
	// NICs names the RDMA NICs that are nearest to them.
	NICs      []string `json:"nics,omitempty"`
	Simulated bool     `json:"simulated,omitempty"`
	// Generation counts the starts of its instance, and Restarts those that spent the budget.
	Generation uint64 `json:"generation"`
	Restarts   int    `json:"restarts"`
	// Address is the host at which a ready worker listens, on Ports.
	Address string         `json:"address,omitempty"`
	Ports   map[string]int `json:"ports,omitempty"`
	// ExitCode is set for a worker that has exited.
	ExitCode *int `json:"exit_code,omitempty"`
	// LastFailure is set on the worker that was the last to bring its instance down.
	LastFailure *Failure `json:"last_failure,omitempty"`
	// LastEviction says why its instance last had to make way, if no failure has come since.
	LastEviction string `json:"last_eviction,omitempty"`
}

// Endpoints returns the workers that are ready, each with its address and ports.
func (j JobInfo) Endpoints() []WorkerInfo {
	ready := []WorkerInfo{}
	for _, worker := range j.Workers {
		if worker.State == WorkerReady {
			ready = append(ready, worker)
		}
	}
	return ready
}

// A Failure is the end of the first worker that failed.
type Failure struct {
	Role     string `json:"role"`
	Instance int    `json:"instance"`
	Rank     int    `json:"rank"`
	Node     string `json:"node"`
	// ExitCode is 128+n for signal n, and 1 for a worker that never ran.
	ExitCode int    `json:"exit_code"`
	Cause    string `json:"cause"`
	// Tail is the last lines of the worker's standard error.
	Tail string `json:"tail,omitempty"`
}

func (f *Failure) Error() string {
	role := f.Role
	if f.Instance > 0 {
		role = fmt.Sprintf("%s instance %d", f.Role, f.Instance)
	}
	return workerTitle(role, f.Rank, f.Node) + ": " + f.Cause
}

// cause says how the worker ended, with its last words.
func (f *Failure) cause() error {
	if tail := strings.TrimSpace(f.Tail); tail != "" {
		return marked{fmt.Errorf("%s; its last lines:\n%s", f.Cause, tail), f}
	}
	return marked{errors.New(f.Cause), f}
}

func describeFailure(f *pb.Failure) *Failure {
	return &Failure{
		Role: f.Role, Instance: int(f.Instance), Rank: int(f.Rank), Node: f.Node,
		ExitCode: int(f.Exit.GetCode()), Cause: f.Exit.GetCause(), Tail: f.Exit.GetTail(),
	}
}

func describeJob(status *pb.GroupStatus) JobInfo {
	job, group := status.Job, status.Group
	info := JobInfo{
		ID: job.Id, Name: job.Name, State: JobRunning, Reason: cmp.Or(job.Cause, waitsFor(status)), Infeasible: status.Infeasible,
		Submitted: timeOf(group.CreatedUnixNano), Ended: timeOf(job.EndedUnixNano), Preempted: describePreemption(group.Preemption),
		Namespace: ledger.Namespace(group.Request.Namespace), Priority: int(group.Request.Priority), Preemptible: group.Request.Preemptible,
		Growing: ledger.Growing(group),
	}
	switch {
	case removed(status):
		info.State = JobState(job.Outcome.String())
	case job.Outcome != pb.Job_UNDECIDED:
		info.State = JobStopping
	case group.State == pb.Group_PENDING:
		info.State = JobPending
	}
	info.Degraded = info.State == JobRunning && ledger.Degraded(group)
	if job.Failure != nil {
		info.Failure = describeFailure(job.Failure)
		info.Reason = info.Failure.Error()
	}
	info.Workers = describeWorkers(status)
	return info
}

func describeWorkers(status *pb.GroupStatus) (workers []WorkerInfo) {
	for _, role := range status.Group.Roles {
		for i := range role.Instances {
			for rank := range ledger.BundlesOf(role.Spec, i) {
				workers = append(workers, describeWorker(status, role, i, rank))
			}
		}
	}
	return workers
}

func describeWorker(status *pb.GroupStatus, role *pb.Role, index, rank int) WorkerInfo {
	instance, program := role.Instances[index], role.Spec.Program
	bundle := describeBundle(status, int(ledger.BundlesOf(role.Spec, index)[rank]))
	info := WorkerInfo{
		Role: role.Spec.Name, Instance: index, Rank: rank, Bundle: bundle.Index, Node: bundle.Node, GPUs: bundle.GPUs, Simulated: bundle.Simulated,
		Generation: instance.Generation, Restarts: int(instance.Restarts), LastEviction: instance.Eviction,
		Accelerator: bundle.Accelerator, NICs: bundle.NICs,
	}
	if instance.Failure != nil && int(instance.Failure.Rank) == rank {
		info.LastFailure = describeFailure(instance.Failure)
	}
	if instance.State == pb.Instance_WAITING {
		if info.State = WorkerWaiting; role.Gated && status.Group.State != pb.Group_PENDING {
			info.Reason = "waits until these roles are ready: " + strings.Join(role.Spec.After, ", ")
		}
		return info
	} else if len(instance.Workers) == 0 {
		info.State = WorkerSkipped
		return info
	}
	worker := instance.Workers[rank]
	switch info.Node = worker.Node; {
	case worker.Exit != nil:
		info.State, info.Reason, info.ExitCode = WorkerExited, worker.Exit.Cause, new(int(worker.Exit.Code))
	case worker.State == pb.Worker_LOST || bundle.Node != worker.Node:
		info.State = WorkerLost
	case instance.State == pb.Instance_STOPPING || role.Stopping:
		info.State, info.Reason = WorkerStopping, instance.Eviction
	case program.Store != pb.Program_NOBODY && instance.Store == nil:
		info.State, info.Reason = WorkerStarting, "waits for node "+instance.Workers[0].Node+" to open the rendezvous store"
	case worker.State == pb.Worker_READY:
		info.State, info.Address, info.Ports = WorkerReady, worker.Reach.GetHost(), map[string]int{}
		for name, port := range worker.Reach.GetPorts() {
			info.Ports[name] = int(port)
		}
	case program.ReadyPath != "":
		info.State, info.Reason = WorkerStarting, "waits until "+program.ReadyPath+" answers 200"
	case len(program.Ports) > 0:
		info.State, info.Reason = WorkerStarting, "waits until these ports accept connections: "+strings.Join(program.Ports, ", ")
	default:
		info.State = WorkerStarting
	}
	return info
}
