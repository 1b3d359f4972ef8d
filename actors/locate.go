package actors

import (
	"context"
	"errors"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
)

// Leads returns nil if the head at the other end of a link leads, and ErrNotLeader if it does not.
func Leads(ctx context.Context, head *link.Link) error {
	_, err := head.Ask(ctx, leaderID, &pb.Ping{})
	if errors.Is(err, link.ErrNoActor) {
		return ErrNotLeader
	}
	return err
}

// Locate asks the head at the other end of a link where a worker's peer runs.
func Locate(ctx context.Context, head *link.Link, query *pb.Locate) (*pb.Sighting, error) {
	reply, err := head.Ask(ctx, leaderID, query)
	if sighting, ok := reply.(*pb.Sighting); ok {
		return sighting, nil
	} else if err == nil || errors.Is(err, link.ErrNoActor) {
		err = errors.New("the head that was asked does not lead")
	}
	return nil, err
}

func (l *Leader) locate(query *pb.Locate) (sighting *pb.Sighting) {
	l.config.Ledger.View(func(s *ledger.State) { sighting = s.Locate(query.Asker, query.Peer) })
	return sighting
}
