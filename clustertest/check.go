package clustertest

import (
	"context"
	"errors"

	"github.com/muster/muster/internal/testkit/judge"
)

// Check waits for a leader, and fails the test unless what that shows keeps Muster's invariants:
// no device is booked beyond its capacity, what is available is what the groups leave, each group
// is placed whole or not at all, and whatever waits says why. From one check to the next, no group
// is lost or comes back, and bundles keep their indices; so do not restore a snapshot in between.
func (c *Cluster) Check() {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if !c.check(ctx) {
		c.t.Fatalf("clustertest: waited %v for a leader to answer", patience)
	}
}

// check reports whether a leader answered before ctx ended.
func (c *Cluster) check(ctx context.Context) bool {
	c.t.Helper()
	_, err := c.judge.Check(ctx, c.observer)
	if errors.Is(err, judge.ErrBroken) || err != nil && ctx.Err() == nil {
		c.t.Fatalf("clustertest: %v", err)
	}
	return err == nil
}
