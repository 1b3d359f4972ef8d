package client

import (
	"cmp"
	"context"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

// A WorkerFilter chooses workers. The zero value has those of the live jobs and groups in the client's namespace.
type WorkerFilter struct {
	// At most one is set. A job or group is given by its name or id, and may have ended.
	// A job's workers include the actors in the live groups that it has reserved.
	Job, Group, Node string
	// AllNamespaces goes beyond the client's namespace.
	AllNamespaces bool

	_ [0]func() // Not comparable, so that it can gain any field.
}

// A ListedWorker is a job's worker or an actor, with what it belongs to. Its JSON form is an item of `muster workers --json`.
type ListedWorker struct {
	// Job is the name of the job that has the worker in a role, and Group that of an actor's group, or else its id. One is set.
	Job   string `json:"job,omitempty"`
	Group string `json:"group,omitempty"`
	// ID is that job's or group's.
	ID        string `json:"id"`
	Namespace string `json:"namespace"`
	// For an actor, Role is its kind, Rank counts across its spawn, and Instance is 0.
	WorkerInfo
}

// Workers lists workers, those of the oldest job or group first. Actors that were stopped are left out.
func (c *Client) Workers(ctx context.Context, filter WorkerFilter) ([]ListedWorker, error) {
	if err := checkSubject(filter.Job, filter.Group, filter.Node); err != nil {
		return nil, err
	}
	list, err := ask(ctx, c, gathered(pb.HeadClient.ListWorkers), &pb.WorkerQuery{
		Job: filter.Job, Group: filter.Group, Node: filter.Node, Namespace: c.namespace, AllNamespaces: filter.AllNamespaces,
	})
	if err != nil {
		return nil, err
	}
	workers := []ListedWorker{}
	for _, status := range list {
		group := status.Group
		worker := ListedWorker{Job: status.Job.GetName(), ID: group.Id, Namespace: ledger.Namespace(group.Request.Namespace)}
		describe := describeWorkers
		if status.Job == nil {
			worker.Group, describe = cmp.Or(group.Request.Name, group.Id), describeActors
		}
		for _, worker.WorkerInfo = range describe(status) {
			if filter.Node == "" || worker.Node == filter.Node {
				workers = append(workers, worker)
			}
		}
	}
	return workers, nil
}

func describeActors(status *pb.GroupStatus) (actors []WorkerInfo) {
	for _, role := range status.Group.Roles {
		for rank, instance := range role.Instances {
			if instance.State == pb.Instance_STOPPED {
				continue
			}
			info := describeWorker(status, role, rank, 0)
			if info.Instance, info.Rank = 0, rank; instance.Failure != nil {
				info.LastFailure = describeFailure(instance.Failure)
				info.LastFailure.Instance = 0
			}
			actors = append(actors, info)
		}
	}
	return actors
}
