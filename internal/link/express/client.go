// Package express carries unary gRPC calls over a link. The service, its interceptor and its errors stay as they are, but
// a call is one frame each way, where gRPC opens and closes a stream of HTTP/2. That is a fifth of what a reservation costs.
//
// It is for calls that are small and end soon. The server is not told of a cancellation, but only of a deadline.
package express

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/pb"
)

// serverID is where a system takes the calls.
const serverID = "express"

// ErrTooLarge reports a request or a reply that does not fit a frame. The call may have been served.
var ErrTooLarge = errors.New("too large for a link")

// A Client calls one server. It dials when it is used and has no link. It is safe for concurrent use.
type Client struct {
	life    context.Context
	dial    func(context.Context) (*link.Link, error)
	dialing *semaphore.Weighted
	link    atomic.Pointer[link.Link]
}

// NewClient returns one whose links end with life.
func NewClient(life context.Context, dial func(context.Context) (*link.Link, error)) *Client {
	return &Client{life: life, dial: dial, dialing: semaphore.NewWeighted(1)}
}

// Invoke is gRPC's. Any error but ErrTooLarge is a status, without details, and is Unavailable if the call may not have arrived.
func (c *Client) Invoke(ctx context.Context, method string, in, out proto.Message) error {
	payload, err := proto.Marshal(in)
	if err != nil {
		return status.Errorf(codes.Internal, "encode the request: %v", err)
	} else if len(payload) > link.MaxMessage {
		return ErrTooLarge
	}
	var answer proto.Message
	to, err := c.connect(ctx)
	if err == nil {
		call := &pb.Invocation{Method: method, Request: payload}
		if deadline, limited := ctx.Deadline(); limited {
			call.TimeoutNanos = max(1, int64(time.Until(deadline)))
		}
		answer, err = to.Ask(ctx, serverID, call)
	}
	outcome, answered := answer.(*pb.Outcome)
	switch {
	case !answered && ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	case !answered:
		return status.Errorf(codes.Unavailable, "no answer: %v", err)
	case outcome.TooLarge:
		return ErrTooLarge
	case codes.Code(outcome.Code) != codes.OK:
		return status.Error(codes.Code(outcome.Code), outcome.Message)
	}
	return proto.Unmarshal(outcome.Reply, out)
}

func (c *Client) connect(ctx context.Context) (*link.Link, error) {
	if l := c.whole(); l != nil {
		return l, nil
	}
	if err := c.dialing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.dialing.Release(1)
	if l := c.whole(); l != nil {
		return l, nil
	}
	l, err := c.dial(ctx)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(c.life, l.Close)
	context.AfterFunc(l.Context(), func() { stop() })
	c.link.Store(l)
	return l, nil
}

func (c *Client) whole() *link.Link {
	if l := c.link.Load(); l != nil && l.Context().Err() == nil {
		return l
	}
	return nil
}
