package client

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
)

// owner returns what marks a group or job as ending with this client. Outside a worker, it starts the lease.
func (c *Client) owner() *pb.Owner {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.owns && c.life.Err() == nil {
		if c.owns = true; c.identity == nil {
			c.running.Go(c.holdLease)
		}
	}
	return &pb.Owner{Session: c.session, Worker: c.identity.GetOrder().GetId()}
}

func (c *Client) holdLease() {
	for c.life.Err() == nil {
		_ = c.heads.do(c.life, c.renew) // Whatever went wrong, the only cure is to try again.
		timing.Pause(c.life, retryPause)
	}
}

// renew keeps the lease with one leader, for as long as that answers.
func (c *Client) renew(ctx context.Context, to *leader) error {
	// A leader that is cut off must be given up well before its successor's lease runs out.
	silence := time.AfterFunc(c.setting.LinkTimeout/2, func() { c.heads.depose(to) })
	defer silence.Stop()
	stream, err := pb.NewHeadClient(to).HoldSession(ctx)
	for err == nil {
		if err := stream.Send(&pb.Ref{Key: c.session}); err != nil && !errors.Is(err, io.EOF) { // After EOF, Recv has the reason.
			return err
		}
		var lease *pb.Lease
		if lease, err = stream.Recv(); err == nil {
			interval := time.Duration(lease.RenewMs) * time.Millisecond
			silence.Reset(interval + c.setting.LinkTimeout/2)
			timing.Pause(ctx, interval)
		}
	}
	return err
}
