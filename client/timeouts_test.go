package client_test

import (
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/attach"
	"github.com/muster/muster/placement"
)

func TestClientTakesTheClustersTimeouts(t *testing.T) {
	s := start(t, nodes(1, 1))
	own := attach.From(s.ctx)
	own.LinkTimeout = time.Microsecond // No link would outlast this.
	c := must(client.Dial(attach.With(s.ctx, own)))(t)
	defer c.Close()
	group := must(c.Reserve(s.ctx, placement.Request{Bundles: gpus(1, 1)}))(t)
	probes := must(group.Spawn(s.ctx, "probe"))(t)
	must(client.CallAll[Identity](s.ctx, probes, Who{}))(t)
}
