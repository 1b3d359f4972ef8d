package contract

import (
	"context"
	"errors"

	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
)

// LeaderID is where the root of a leader's tree is found.
const LeaderID = "leader"

// ErrNotLeader means that a head does not lead, or has stopped leading.
var ErrNotLeader = errors.New("it is not the leader")

// Hail asks the head at the other end of a link whether it leads, and fails with ErrNotLeader if not.
func Hail(ctx context.Context, head *link.Link, self *pb.Node) (*pb.Hail, error) {
	reply, err := head.Ask(ctx, LeaderID, &pb.Hail{Name: self.Name, Generation: self.Generation})
	if errors.Is(err, link.ErrNoActor) {
		return nil, ErrNotLeader
	}
	answer, _ := reply.(*pb.Hail)
	return answer, err
}

// Locate asks the head at the other end of a link where a worker's peer runs.
func Locate(ctx context.Context, head *link.Link, query *pb.Locate) (*pb.Sighting, error) {
	reply, err := head.Ask(ctx, LeaderID, query)
	if sighting, ok := reply.(*pb.Sighting); ok {
		return sighting, nil
	} else if err == nil || errors.Is(err, link.ErrNoActor) {
		err = errors.New("the head that was asked does not lead")
	}
	return nil, err
}
