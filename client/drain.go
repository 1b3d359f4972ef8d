package client

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
)

// drainPoll is how often WaitDrained asks.
const drainPoll = 100 * time.Millisecond

// A DrainOption configures [Client.Drain].
type DrainOption func(*drainOptions)

type drainOptions struct{ within *int64 }

// WithDeadline has the leader move the bundles that are still on the node after d, in place
// of any earlier deadline. Their workers get SIGTERM then, and spend no restart.
func WithDeadline(d time.Duration) DrainOption {
	return func(o *drainOptions) { o.within = new(d.Nanoseconds()) }
}

// Drain keeps new bundles off a node, until [Client.Resume] and whatever restarts
// meanwhile. What runs there runs on. It does not wait; see [Client.WaitDrained].
func (c *Client) Drain(ctx context.Context, node string, opts ...DrainOption) error {
	var o drainOptions
	for _, opt := range opts {
		opt(&o)
	}
	if o.within != nil && *o.within < 0 {
		return invalidf("the deadline of a drain is %v; it cannot be negative", time.Duration(*o.within))
	}
	_, err := ask(ctx, c, pb.HeadClient.DrainNode, &pb.DrainOrder{Node: node, WithinNanos: o.within})
	return err
}

// WaitDrained waits until a draining node holds no bundle, and fails if it is resumed
// first. If ctx ends, the node goes on draining, and the error names what is left there.
func (c *Client) WaitDrained(ctx context.Context, node string) error {
	explain := explainer{voice: c.voice}
	defer explain.stop()
	for reason := ""; ; {
		status, err := ask(ctx, c, pb.HeadClient.GetDrain, &pb.Entry_NodeRef{Name: node})
		switch {
		case err != nil && ctx.Err() != nil && reason != "":
			return &waitError{reason, context.Cause(ctx)}
		case err != nil:
			return err
		case status.Drain == nil:
			return fmt.Errorf("node %s is not draining; it may have been resumed", node)
		case len(status.Holders) == 0:
			return nil
		}
		reason = drainWait(status)
		if explain.because(reason); !timing.Pause(ctx, drainPoll) {
			return &waitError{reason, context.Cause(ctx)}
		}
	}
}

func drainWait(status *pb.DrainStatus) string {
	const named = 3
	reason := fmt.Sprintf("node %s waits for %s", status.Drain.Node, strings.Join(status.Holders[:min(named, len(status.Holders))], ", "))
	if more := len(status.Holders) - named; more > 0 {
		reason += fmt.Sprintf(" and %d more", more)
	}
	if deadline := status.Drain.DeadlineUnixNano; deadline != 0 {
		reason += "; what is left moves at " + time.Unix(0, deadline).Format(time.DateTime)
	}
	return reason
}

// Resume lets a node have new bundles again, and drops the deadline of its drain.
// Bundles that have begun to leave still do. Resuming a node that is not draining does nothing.
func (c *Client) Resume(ctx context.Context, node string) error {
	_, err := ask(ctx, c, pb.HeadClient.ResumeNode, &pb.Entry_NodeRef{Name: node})
	return err
}
