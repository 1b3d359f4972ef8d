package client

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/link"
	"github.com/muster/muster/internal/link/express"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
)

// A leader is the connection to a head, for as long as the client takes it to lead.
type leader struct {
	*mux.Channel
	express *express.Client
	// linkTimeout is the cluster's.
	linkTimeout time.Duration
	// reign ends when the client gives up on this leader.
	reign context.Context
	end   context.CancelFunc
}

func (h *heads) newLeader(address string, channel *mux.Channel, linkTimeout time.Duration) *leader {
	l := &leader{Channel: channel, linkTimeout: linkTimeout}
	l.reign, l.end = context.WithCancel(h.life)
	l.express = express.NewClient(l.reign, func(ctx context.Context) (*link.Link, error) { return h.dialLink(ctx, address) })
	return l
}

// Invoke takes the quicker way for the calls that come in bursts, unless they are too large for it. Each can be repeated.
func (l *leader) Invoke(ctx context.Context, method string, in, out any, options ...grpc.CallOption) error {
	switch method {
	case pb.Head_CreateGroup_FullMethodName, pb.Head_ReserveGroup_FullMethodName, pb.Head_AwaitGroup_FullMethodName, pb.Head_RemoveGroup_FullMethodName:
		if err := l.express.Invoke(ctx, method, in.(proto.Message), out.(proto.Message)); !errors.Is(err, express.ErrTooLarge) {
			return err
		}
	}
	if size := proto.Size(in.(proto.Message)); size > mux.MaxRequest {
		return status.Errorf(codes.ResourceExhausted, "with its commands and environments the request has %d bytes, and the limit is %d MiB; ship bulk data as a file",
			size, mux.MaxRequest>>20)
	}
	return l.Channel.Invoke(ctx, method, in, out, options...)
}
