package head

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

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

// list sends the wanted groups in the filter's namespace. A reader that has
// stopped loses its copy and its turn, and is told to ask again if it goes on.
func (s service) list(stream statusStream, filter *pb.Filter, wanted func(*ledger.State, *pb.Group) bool) error {
	leave, err := s.admission.copies.take(stream.Context())
	if err != nil {
		return err
	}
	defer leave()
	unsent, err := s.scan(stream.Context(), filter, wanted)
	if err != nil {
		return err
	}
	owed := len(unsent)
	stall := time.AfterFunc(s.Timing.Link, func() {
		for len(unsent) > 0 {
			<-unsent
		}
		leave()
	})
	defer stall.Stop()
	for next := range unsent {
		if err := stream.Send(next); err != nil {
			return err
		}
		stall.Reset(s.Timing.Link)
		owed--
	}
	if owed > 0 {
		return status.Errorf(codes.Unavailable, "the list was given up, since none of it was read for %v", s.Timing.Link)
	}
	return nil
}

// scan returns a closed channel with the wanted groups of one moment, oldest first.
func (s service) scan(ctx context.Context, filter *pb.Filter, wanted func(*ledger.State, *pb.Group) bool) (<-chan *pb.GroupStatus, error) {
	leave, err := s.admission.scans.take(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	var found []*pb.GroupStatus
	s.ledger.View(func(state *ledger.State) {
		for _, group := range state.Groups {
			if (filter.AllNamespaces || ledger.Namespace(group.Request.Namespace) == ledger.Namespace(filter.Namespace)) && wanted(state, group) {
				found = append(found, s.ledger.Status(state, group))
			}
		}
	})
	slices.SortFunc(found, func(a, b *pb.GroupStatus) int { return cmp.Compare(a.Group.Age, b.Group.Age) })
	queue := make(chan *pb.GroupStatus, len(found))
	for _, next := range found {
		queue <- next
	}
	close(queue)
	return queue, nil
}
