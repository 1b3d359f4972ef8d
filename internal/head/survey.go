package head

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/release"
	"github.com/muster/muster/internal/timing"
)

// members returns the heads as far as this replica's log has got. It is empty if that has not begun.
func (r *replica) members() []raft.Server { return r.raft.GetConfiguration().Configuration().Servers }

func (r *replica) isSelf(member raft.Server) bool { return string(member.ID) == r.id }

func (r *replica) alone() bool {
	members := r.members()
	return len(members) == 1 && r.isSelf(members[0])
}

func addresses(members []raft.Server) (all []string) {
	for _, member := range members {
		all = append(all, addressOf(member.Address))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// listed is members, with the present address of a lone head, which may change between starts.
func (h *head) listed(r *replica) []raft.Server {
	if r.alone() {
		return []raft.Server{server(r.id, h.address)}
	}
	return r.members()
}

// heads returns the addresses of all heads, or none if this one does not know them.
func (h *head) heads() []string {
	if r := h.replica.Load(); r != nil {
		return addresses(h.listed(r))
	}
	return nil
}

// headsService is pb.HeadsServer.
type headsService struct {
	pb.UnimplementedHeadsServer
	*head
}

func (s headsService) Introduce(context.Context, *pb.Empty) (*pb.Introduction, error) {
	r := s.replica.Load()
	if r == nil {
		return nil, s.closed()
	}
	self := &pb.Introduction{Id: r.id, Address: s.address, Empty: len(r.members()) == 0, Timeouts: s.Timing.String(), Url: s.url, Release: string(release.Own)}
	self.Files, _, self.Index = s.shipped()
	return self, nil
}

func (s headsService) WatchHeads(_ *pb.Empty, stream grpc.ServerStreamingServer[pb.Cluster]) error {
	var sent []string
	for again := true; again; again = timing.Pause(stream.Context(), s.Timing.Probe) {
		heads := s.heads()
		if !slices.Equal(heads, sent) {
			if err := stream.Send(&pb.Cluster{Heads: heads}); err != nil {
				return err
			}
		}
		if sent = heads; !slices.Contains(heads, s.address) {
			break
		}
	}
	return nil
}

// An answer is what a head said of itself, or why it did not.
type answer struct {
	*pb.Introduction
	err error
}

// answers are by address.
type answers map[string]answer

// of returns the answer of a member. Whoever else is at its address does not count.
func (all answers) of(member raft.Server) answer {
	a := all[addressOf(member.Address)]
	if a.err == nil && a.GetId() != string(member.ID) {
		return answer{err: errors.New("the head there has another data folder")}
	}
	return a
}

// survey asks the heads at some addresses, all at once.
func (h *head) survey(ctx context.Context, addresses []string) answers {
	ctx, cancel := context.WithTimeout(ctx, h.Timing.Silence)
	defer cancel()
	results := make([]answer, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() {
			if address == h.address { // It need not be able to dial what it advertises.
				results[i].Introduction, results[i].err = headsService{head: h}.Introduce(ctx, nil)
				return
			}
			results[i].err = h.call(address, func(conn grpc.ClientConnInterface) (err error) {
				results[i].Introduction, err = pb.NewHeadsClient(conn).Introduce(ctx, &pb.Empty{})
				return err
			})
		})
	}
	asking.Wait()
	all := answers{}
	for i, address := range addresses {
		all[address] = results[i]
	}
	return all
}

// call gives use a connection to another head, and puts its failure in plain words.
func (h *head) call(address string, use func(grpc.ClientConnInterface) error) error {
	channel, err := h.dialer.Channel(address)
	if err != nil {
		return err
	}
	defer channel.Close()
	switch err := use(channel); status.Code(err) {
	case codes.OK:
		return nil
	case codes.Unimplemented:
		return errors.New("it is a node, not a head")
	case codes.DeadlineExceeded:
		return errors.New("it does not answer")
	default:
		return cmp.Or(channel.DialError(), errors.New(status.Convert(err).Message()))
	}
}
