package head

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

// sendingTurn is how long a list keeps its turn while it is sent: a burst does not pile up copies, and a slow reader holds up nobody for long.
const sendingTurn = time.Second

type statusStream = grpc.ServerStreamingServer[pb.GroupStatus]

func (s service) ListGroups(filter *pb.Filter, stream statusStream) error {
	return s.list(stream, filter, func(_ *ledger.State, group *pb.Group) bool { return filter.Removed || group.State != pb.Group_REMOVED })
}

func (s service) ListJobs(filter *pb.Filter, stream statusStream) error {
	return s.list(stream, filter, func(state *ledger.State, group *pb.Group) bool { return state.Jobs[group.Id] != nil })
}

func (s service) ListWorkers(q *pb.WorkerQuery, stream statusStream) error {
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
		return err
	}
	filter := &pb.Filter{Namespace: q.Namespace, AllNamespaces: q.AllNamespaces || id != ""}
	return s.list(stream, filter, func(_ *ledger.State, group *pb.Group) bool {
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

// list sends the wanted groups in the filter's namespace, oldest first.
func (s service) list(stream statusStream, filter *pb.Filter, wanted func(*ledger.State, *pb.Group) bool) error {
	leave, err := s.admission.enterAsList(stream.Context())
	if err != nil {
		return err
	}
	defer leave()
	var statuses []*pb.GroupStatus
	s.ledger.View(func(state *ledger.State) {
		for _, group := range state.Groups {
			if (filter.AllNamespaces || ledger.Namespace(group.Request.Namespace) == ledger.Namespace(filter.Namespace)) && wanted(state, group) {
				statuses = append(statuses, s.ledger.Status(state, group))
			}
		}
	})
	slices.SortFunc(statuses, func(a, b *pb.GroupStatus) int { return cmp.Compare(a.Group.Age, b.Group.Age) })
	defer time.AfterFunc(sendingTurn, leave).Stop()
	for i, status := range statuses {
		statuses[i] = nil
		if err := stream.Send(status); err != nil {
			return err
		}
	}
	return nil
}
