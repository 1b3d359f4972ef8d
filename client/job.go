package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/job"
)

// A Job is a handle to a submitted job.
type Job struct {
	client   *Client
	id, name string
}

// A JobOption configures [Client.Submit].
type JobOption func(*jobOptions)

type jobOptions struct{ attached bool }

// Attached makes a job stop when its client is closed, or its process is gone. Any other job runs on.
func Attached() JobOption { return func(o *jobOptions) { o.attached = true } }

var visibilities = map[job.Visibility]pb.Program_Visibility{
	job.InstanceDevices: pb.Program_INSTANCE, job.OwnDevices: pb.Program_OWN, job.UnchangedDevices: pb.Program_UNCHANGED,
}

var storeHosts = map[job.StoreHost]pb.Program_StoreHost{
	job.NodeStore: pb.Program_NODE, job.Rank0Store: pb.Program_RANK0, job.NoStore: pb.Program_NOBODY,
}

// Submit ships a job's binaries and working folder, and queues it. It returns
// once the job is stored, without waiting for a place. A job with no working
// folder starts in this process's, on the nodes that have that path.
func (c *Client) Submit(ctx context.Context, spec job.Spec, opts ...JobOption) (*Job, error) {
	var o jobOptions
	for _, opt := range opts {
		opt(&o)
	}
	layout, err := spec.Layout()
	if err != nil {
		return nil, err
	}
	j := &Job{client: c, id: ledger.NewID()}
	j.name = cmp.Or(spec.Name, j.id)
	order := &pb.Entry_SubmitJob{Id: j.id, Name: j.name, Request: c.record(layout.Request)}
	var folder, dir string
	if spec.WorkingDir == "" {
		dir = workingDir()
	} else if folder, err = c.shipFolder(ctx, spec.WorkingDir, spec.Excludes); err != nil {
		return nil, err
	}
	for i, role := range layout.Roles {
		record, err := c.roleRecord(ctx, role)
		if err != nil {
			return nil, err
		}
		record.Program.Folder, record.Program.Dir = folder, dir
		record.MinGiven = spec.Roles[i].MinInstances != 0
		order.Roles = append(order.Roles, record)
	}
	if o.attached {
		order.Owner = c.owner()
	}
	if _, err := ask(ctx, c, pb.HeadClient.SubmitJob, order); err != nil {
		if ctx.Err() != nil {
			err = c.withdraw(err, j.id, j.requestStop, o.attached, "muster job stop") // The request may have got through.
		}
		return nil, err
	}
	return j, nil
}

// roleRecord ships a role's binary, and returns the role as the ledger stores it.
func (c *Client) roleRecord(ctx context.Context, role job.RoleLayout) (*pb.RoleSpec, error) {
	program := &pb.Program{
		Args: role.Command, Env: role.Env, Ports: role.Ports, ReadyPath: role.ReadyPath, Visibility: visibilities[role.VisibleDevices],
		Store: storeHosts[role.Store], StoreAllow: role.StoreAllow,
	}
	if role.Binary != "" {
		hash, err := c.shipBinary(ctx, role.Binary)
		if err != nil {
			return nil, fmt.Errorf("role %q: %w", role.Name, err)
		}
		program.Binary, program.Args = hash, append([]string{filepath.Base(role.Binary)}, role.Args...)
	}
	if i := slices.IndexFunc(program.Args, func(arg string) bool { return !utf8.ValidString(arg) }); i >= 0 {
		return nil, invalidf("role %q: the argument %q is not UTF-8", role.Name, program.Args[i])
	}
	return &pb.RoleSpec{
		Id: role.Name, Name: role.Name, Program: program, Bundles: ledger.Numbers[uint32](role.Bundles), After: role.After, Service: role.Service,
		InstanceSize: count(role.InstanceSize), MaxRestarts: count(role.MaxRestarts), MinInstances: count(role.MinInstances),
	}, nil
}

// workingDir returns this process's folder, or "" to have workers start in an empty one.
func workingDir() string {
	if dir, err := os.Getwd(); err == nil && utf8.ValidString(dir) {
		return dir
	}
	return ""
}

// Job returns the job with an id, or with a name in the client's namespace.
// A live job comes before an ended one of the same name.
func (c *Client) Job(ctx context.Context, name string) (*Job, error) {
	status, err := c.lookUp(ctx, pb.HeadClient.WatchJob, name)
	if err != nil {
		return nil, err
	}
	return &Job{client: c, id: status.Job.Id, name: status.Job.Name}, nil
}

// A JobFilter chooses jobs. The zero value has the live and the recently ended ones in the client's namespace.
type JobFilter struct {
	// AllNamespaces goes beyond the client's namespace.
	AllNamespaces bool

	_ [0]func() // Not comparable, so that it can gain any field.
}

// Jobs lists jobs, oldest first.
func (c *Client) Jobs(ctx context.Context, filter JobFilter) ([]JobInfo, error) {
	list, err := ask(ctx, c, gathered(pb.HeadClient.ListJobs), &pb.Filter{Namespace: c.namespace, AllNamespaces: filter.AllNamespaces})
	if err != nil {
		return nil, err
	}
	return each(list, describeJob), nil
}

// ID returns the job's id, which is also that of its group.
func (j *Job) ID() string { return j.id }

// Name returns the job's name, which is its id unless it was given one.
func (j *Job) Name() string { return j.name }

// Info returns the job's present state.
func (j *Job) Info(ctx context.Context) (JobInfo, error) { return first(j.Watch(ctx)) }

// Watch yields the job's state now and after changes, until it has ended or an error is yielded. A slow reader skips states.
func (j *Job) Watch(ctx context.Context) iter.Seq2[JobInfo, error] {
	return watch(ctx, j.client, j.id, describeJob)
}

// Wait waits until the job has ended and its workers are gone, and returns nil if it succeeded.
// Otherwise the error holds the first worker's [*Failure], or matches [ErrStopped].
func (j *Job) Wait(ctx context.Context) error {
	return j.client.await(ctx, j.id, func(status *pb.GroupStatus) (bool, string, error) {
		switch job := status.Job; {
		case !removed(status):
			return false, jobWait(status), nil
		case job.Failure != nil:
			return false, "", fmt.Errorf("%s failed: %w", title(status), describeFailure(job.Failure))
		case job.Outcome == pb.Job_STOPPED:
			return false, "", fmt.Errorf("%s was %w: %s", title(status), ErrStopped, job.Cause)
		}
		return true, "", nil
	})
}

// jobWait says what keeps a live job from running in full, or returns "".
func jobWait(status *pb.GroupStatus) string {
	if reason := placementWait(status); reason != "" {
		return reason
	}
	for _, w := range describeJob(status).Workers {
		if w.State == WorkerStarting && w.Reason != "" { // Those that wait for other roles wait for these.
			return workerTitle(w.Role, w.Rank, w.Node) + " " + w.Reason
		}
	}
	return ""
}

// Stop sends the job's workers SIGTERM, and SIGKILL after their node's grace
// period, and waits until they are gone. Stopping a job that has ended does nothing.
func (j *Job) Stop(ctx context.Context) error {
	err := j.requestStop(ctx)
	if err == nil {
		err = j.client.await(ctx, j.id, func(status *pb.GroupStatus) (bool, string, error) {
			return removed(status), "waiting for the workers of " + title(status) + " to exit", nil
		})
	}
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

func (j *Job) requestStop(ctx context.Context) error {
	_, err := ask(ctx, j.client, pb.HeadClient.StopJob, &pb.Ref{Key: j.id})
	return err
}
