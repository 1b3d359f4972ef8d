package head

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

// service is pb.HeadServer. A write is one entry, which the ledger checks; the actors do the rest.
type service struct {
	pb.UnimplementedHeadServer
	*head
}

// view returns what read makes of the ledger.
func view[T any](s service, read func(*ledger.State) (T, error)) (result T, err error) {
	s.ledger.View(func(state *ledger.State) { result, err = read(state) })
	return result, err
}

func (s service) write(entry *pb.Entry) (*pb.Empty, error) { return &pb.Empty{}, s.commit(entry) }

func (s service) Describe(context.Context, *pb.Empty) (*pb.Cluster, error) {
	cluster := &pb.Cluster{LinkMs: uint32(s.Timing.Link.Milliseconds())}
	s.ledger.View(func(state *ledger.State) { cluster.Id = state.Cluster })
	return cluster, s.withReplica(func(r *replica) error {
		// A client ships files to most of these, and must not depend on a head that is still joining.
		cluster.Heads = addresses(slices.DeleteFunc(slices.Clone(s.listed(r)), lacksVote))
		return nil
	})
}

func (s service) ListNodes(context.Context, *pb.Empty) (*pb.NodeList, error) {
	return view(s, func(state *ledger.State) (*pb.NodeList, error) {
		list := &pb.NodeList{}
		for name, node := range state.Nodes {
			status := &pb.NodeStatus{Node: node, Drain: state.Drains[name], Available: state.Capacity.Available(name), AvailableGpus: map[uint32]float64{}}
			for index, share := range state.Capacity.AvailableGPUs(name) {
				status.AvailableGpus[uint32(index)] = share
			}
			list.Nodes = append(list.Nodes, status)
		}
		slices.SortFunc(list.Nodes, func(a, b *pb.NodeStatus) int { return cmp.Compare(a.Node.Name, b.Node.Name) })
		return list, nil
	})
}

func (s service) CreateGroup(_ context.Context, order *pb.Entry_CreateGroup) (*pb.Empty, error) {
	if t := s.term.Load(); t != nil {
		return &pb.Empty{}, t.Create(order)
	}
	return nil, errNotLeader
}

func (s service) ReserveGroup(ctx context.Context, order *pb.Entry_CreateGroup) (*pb.GroupStatus, error) {
	if _, err := s.CreateGroup(ctx, order); err != nil {
		return nil, err
	}
	return s.AwaitGroup(ctx, &pb.Ref{Key: order.Id})
}

// AwaitGroup answers well before a client would doubt a silent leader, and leaves it the time to learn why the group waits.
func (s service) AwaitGroup(ctx context.Context, ref *pb.Ref) (*pb.GroupStatus, error) {
	moment := s.Timing.Link / 40
	if deadline, limited := ctx.Deadline(); limited {
		moment = min(moment, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, moment)
	defer cancel()
	return s.ledger.Await(ctx, ref.Key)
}

func (s service) RemoveGroup(_ context.Context, ref *pb.Ref) (*pb.Empty, error) {
	return s.write(&pb.Entry{Decision: &pb.Entry_RemoveGroup_{RemoveGroup: &pb.Entry_RemoveGroup{Id: ref.Key, Cause: "it was released"}}})
}

func (s service) WatchGroup(ref *pb.Ref, stream statusStream) error {
	return s.watch(stream, func(state *ledger.State) (string, error) {
		group, err := state.FindGroupIn(ref.Namespace, ref.Key)
		return group.GetId(), err
	})
}

func (s service) WatchJob(ref *pb.Ref, stream statusStream) error {
	return s.watch(stream, func(state *ledger.State) (string, error) {
		job, err := state.FindJobIn(ref.Namespace, ref.Key)
		return job.GetId(), err
	})
}

func (s service) watch(stream statusStream, find func(*ledger.State) (string, error)) error {
	id, err := view(s, find)
	if err != nil {
		return err
	}
	return s.ledger.Watch(stream.Context(), id, stream.Send)
}

func (s service) AddRole(_ context.Context, order *pb.Entry_AddRole) (*pb.Empty, error) {
	return s.write(&pb.Entry{Decision: &pb.Entry_AddRole_{AddRole: order}})
}

func (s service) StopRole(_ context.Context, ref *pb.Entry_RoleRef) (*pb.Empty, error) {
	return s.write(&pb.Entry{Decision: &pb.Entry_StopRole{StopRole: ref}})
}

func (s service) FindRole(_ context.Context, ref *pb.Ref) (*pb.Entry_RoleRef, error) {
	return view(s, func(state *ledger.State) (*pb.Entry_RoleRef, error) { return state.FindRole(ref.Namespace, ref.Key) })
}

func (s service) SubmitJob(_ context.Context, order *pb.Entry_SubmitJob) (*pb.Empty, error) {
	return s.write(&pb.Entry{Decision: &pb.Entry_SubmitJob_{SubmitJob: order}})
}

func (s service) StopJob(_ context.Context, ref *pb.Ref) (*pb.Empty, error) {
	return s.write(&pb.Entry{Decision: &pb.Entry_StopJob_{StopJob: &pb.Entry_StopJob{Id: ref.Key, Outcome: pb.Job_STOPPED, Cause: "it was asked to stop"}}})
}

func (s service) HoldSession(stream grpc.BidiStreamingServer[pb.Ref, pb.Lease]) error {
	t := s.term.Load()
	if t == nil {
		return errNotLeader
	}
	session, err := stream.Recv()
	if err != nil {
		return err
	}
	// A closed connection is better evidence than silence, so it cuts the lease
	// short. Renewals come often enough to undo that, if the client has redialled.
	defer t.Renew(session.Key, s.Timing.Redial)
	lease := &pb.Lease{RenewMs: uint32(s.Timing.Redial.Milliseconds() / 4)}
	for t.ctx.Err() == nil {
		t.Renew(session.Key, s.Timing.Lease)
		if err := stream.Send(lease); err != nil {
			return err
		}
		if _, err := stream.Recv(); err != nil {
			return err
		}
	}
	return errNotLeader
}

func (s service) EndSession(_ context.Context, ref *pb.Ref) (*pb.Empty, error) {
	return s.write(&pb.Entry{Decision: &pb.Entry_EndSession_{EndSession: &pb.Entry_EndSession{Session: ref.Key, Cause: "the client that created it closed"}}})
}
