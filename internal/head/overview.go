package head

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

func (s service) GetSummary(context.Context, *pb.Empty) (*pb.Summary, error) {
	return view(s, func(state *ledger.State) (*pb.Summary, error) {
		return s.ledger.Summary(state, time.Now().UnixNano()), nil
	})
}

func (s service) ListWorkers(_ context.Context, q *pb.WorkerQuery) (*pb.GroupList, error) {
	id, err := view(s, func(state *ledger.State) (string, error) {
		switch {
		case q.Job != "":
			job, err := state.FindJobIn(q.Namespace, q.Job)
			return job.GetId(), err
		case q.Group != "":
			group, err := state.FindGroupIn(q.Namespace, q.Group)
			return group.GetId(), err
		case q.Node != "":
			_, err := state.FindNode(q.Node)
			return "", err
		}
		return "", nil
	})
	if err != nil {
		return nil, err
	}
	filter := &pb.Filter{Namespace: q.Namespace, AllNamespaces: q.AllNamespaces || id != ""}
	return s.list(filter, func(_ *ledger.State, group *pb.Group) bool {
		switch live := group.State != pb.Group_REMOVED && len(group.Roles) > 0; {
		case cmp.Or(q.Job, q.Group) != "":
			return group.Id == id || live && q.Job != "" && group.Job == id
		case q.Node != "":
			return live && slices.ContainsFunc(group.Bundles, func(bundle *pb.Bundle) bool { return bundle.Node == q.Node })
		default:
			return live
		}
	})
}
