package actors

import (
	"context"
	"errors"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
)

// Hail asks the head at the other end of a link whether it leads, and fails with ErrNotLeader if not.
func Hail(ctx context.Context, head *link.Link, self *pb.Node) (*pb.Hail, error) {
	reply, err := head.Ask(ctx, leaderID, &pb.Hail{Name: self.Name, Generation: self.Generation})
	if errors.Is(err, link.ErrNoActor) {
		return nil, ErrNotLeader
	}
	answer, _ := reply.(*pb.Hail)
	return answer, err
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
