package contract

import (
	"context"

	"github.com/muster/muster/internal/link/calls"
	"github.com/muster/muster/internal/pb"
)

// WorkerConfig describes the actor of a worker process.
type WorkerConfig struct {
	ID *pb.WorkerId
	// Mailbox bounds the calls that wait or run; see calls.Weight.
	Mailbox uint32
	// Concurrency, if it is above 1, lets so many calls run at once, each on a goroutine of its own.
	Concurrency uint32
	// Construct runs as the actor's first message, and Handle for each call after it.
	Construct func(ctx context.Context) error
	Handle    Handler
	// Deliver, if it is set, takes the place of Handle, for code that has threads of its own.
	Deliver calls.Deliver
	// Close ends all that the actor owns, as it stops.
	Close func() error
	// Ready is called once the actor is constructed. An error ends the actor.
	Ready func() error
}

// Handler runs the user's code for one call.
type Handler func(ctx context.Context, request *pb.Value) (*pb.Value, error)
