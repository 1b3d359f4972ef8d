package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/link/calls"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
)

func (s *localService) Find(query *pb.Search, stream grpc.ServerStreamingServer[pb.Sighting]) error {
	t, err := s.redeem(query.Ticket)
	if err != nil {
		return err
	}
	return t.find(stream.Context(), query, stream.Send)
}

// search is one worker's wait for a peer's address. Each round asks the leader where
// the peer runs, and that node for the address. Only the place is ever remembered.
type search struct {
	*launch
	query *pb.Search
	// channel leads to the node that was last asked, which is at dialled.
	channel *mux.Channel
	dialled string
}

// peerKey is a pb.Peer, as a map's key.
type peerKey struct {
	role           string
	instance, rank uint32
}

// find tells each new reason for waiting, and then the outcome.
func (l *launch) find(ctx context.Context, query *pb.Search, tell func(*pb.Sighting) error) error {
	s := &search{launch: l, query: query}
	defer s.hangUp()
	for reason, start := "", time.Now(); ; {
		next := time.After(min(5*time.Millisecond+time.Since(start)/4, l.directory.patience))
		// The first round does not wait, so that a caller who gives up early has a reason too.
		sighting := s.round(ctx, reason != "")
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case sighting.GetWaiting() == "":
			return tell(sighting)
		case sighting.GetWaiting() != reason:
			if err := tell(sighting); err != nil {
				return err
			}
			reason = sighting.GetWaiting()
		}
		select {
		case <-next:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *search) round(ctx context.Context, wait bool) *pb.Sighting {
	peer := s.query.Peer
	key := peerKey{peer.GetRole(), peer.GetInstance(), peer.GetRank()}
	sighting, err := s.locate(ctx)
	if err != nil {
		place, known := s.places.Load(key)
		if !known {
			return waiting("no head says where it runs: %v", err)
		}
		if sighting = s.look(ctx, place.(*pb.Sighting_Place), wait); sighting.GetAddress() == nil {
			return waiting("%s, and no head says whether it has moved: %v", sighting.GetWaiting(), err)
		}
		return sighting
	}
	if sighting.GetPlace() == nil {
		s.places.Delete(key)
		return sighting
	}
	s.places.Store(key, sighting.GetPlace())
	return s.look(ctx, sighting.GetPlace(), wait)
}

func (s *search) locate(ctx context.Context) (*pb.Sighting, error) {
	head := s.leader.Load()
	if head == nil {
		return nil, fmt.Errorf("node %s is not connected to one", s.self.Name)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, s.Timing.Silence, errors.New("the leader does not answer"))
	defer cancel()
	return contract.Locate(ctx, head, &pb.Locate{Asker: s.order.Id, Peer: s.query.Peer})
}

// look asks the peer's node, which gives an address or a reason to wait.
func (s *search) look(ctx context.Context, place *pb.Sighting_Place, wait bool) *pb.Sighting {
	if s.dialled != place.NodeAddress {
		channel, err := s.dialer.Channel(place.NodeAddress)
		if err != nil {
			return waiting("its node %s cannot be dialled: %v", place.Node, err)
		}
		s.hangUp()
		s.channel, s.dialled = channel, place.NodeAddress
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timing.Silence)
	defer cancel()
	sighting, err := pb.NewDirectoryClient(s.channel).Look(ctx, &pb.Lookup{Worker: place.Worker, Name: s.query.Name, Wait: wait})
	if err != nil {
		return waiting("its node %s does not answer: %v", place.Node, cmp.Or(s.channel.DialError(), errors.New(status.Convert(err).Message())))
	} else if sighting.GetAddress() == nil {
		return waiting("it has not published that on node %s", place.Node)
	}
	return sighting
}

func (s *search) hangUp() {
	if s.channel != nil {
		s.channel.Close()
	}
}

func waiting(format string, args ...any) *pb.Sighting {
	return &pb.Sighting{State: &pb.Sighting_Waiting{Waiting: calls.ValidText(fmt.Sprintf(format, args...))}}
}
