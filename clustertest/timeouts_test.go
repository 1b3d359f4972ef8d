package clustertest

import (
	"context"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/muster/muster/internal/timing"
)

// Time-outs are changed on the heads first. Their keepalives may then be further apart than a node's own would allow.
func TestNodeKeepsItsLinkToALeaderWithLongerTimeOuts(t *testing.T) {
	t.Parallel()
	c := Start(t, Config{})
	core, logs := observer.New(zap.InfoLevel)
	shown := c.log
	c.log = zap.New(core)
	c.AddNodes(Nodes(1, 1)...)
	c.Kill("head-0")
	joins := func() int { return logs.FilterMessage("joined the cluster").Len() }
	before, silence := joins(), c.timing.Silence

	c.log, c.timing = shown, timing.Slow()
	c.Restart("head-0")
	c.await("the node to return", func(context.Context) bool { return joins() > before })
	time.Sleep(silence)
	if n := joins() - before; n != 1 {
		t.Errorf("the node has registered %d times", n)
	}
}
