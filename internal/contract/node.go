package contract

import (
	"context"
	"errors"

	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
)

// ErrTurnedAway ends a node's attempts to register: another has its name.
var ErrTurnedAway = errors.New("the head turned this node away")

// NodeConfig is what a node's actors need of it.
type NodeConfig struct {
	Self *pb.Node
	Run  RunFunc
	// Timeouts is timing.Timing.Shared, for the leader to compare.
	Timeouts string
	// OpenStore opens what an order asks for. It is called by an actor, so it must not wait for long.
	OpenStore func(*pb.StoreOrder) Store
	// Hold, if set, is called as a bundle of a group arrives, and what it returns when that is gone.
	Hold func(group string) (release func())
	// Welcomed is called with the cluster's heads each time that a leader admits the node.
	Welcomed func(heads []string)
	// Telemetry, if set, answers the leader's queries. It may take a moment, and holds up no order.
	Telemetry func() *pb.NodeTelemetry
	// Fatal is called if an actor panics. What that actor held is then unknown, so the node must end.
	Fatal func(error)
}

// RunFunc runs a worker until its whole process tree is gone, and says how it
// ended. It stops the worker when ctx ends, and calls ready when it is.
type RunFunc func(ctx context.Context, order *pb.WorkerOrder, ready func(*pb.Reach)) *pb.Exit

// Store is what a node has opened for a pb.StoreOrder.
type Store interface {
	// Follow takes the latest order, whose hosts may have changed, and says where the store is.
	Follow(*pb.StoreOrder) *pb.Store
	Close()
}

// Node is the actor tree of a node.
type Node interface {
	// Follow registers with the head at the other end of a link, and takes its
	// orders for as long as it leads and the link holds. It returns why that ended.
	Follow(head *link.Link) error
	// FailGPU takes a GPU out of service for as long as the tree lives. Its first cause stands.
	FailGPU(index int, cause string)
	// Vacate stops every worker, and waits until they are gone. It reports none of
	// their exits, which are not their fault, and then tells the leader that the node has left.
	Vacate()
	// Stop ends the tree, after Vacate and the last Follow have returned.
	Stop()
}
