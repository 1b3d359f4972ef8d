//go:build faults

package network

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/client"
)

func TestLostNodeKeepsNothingThatHasMovedAndIsUsedAgain(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault func(*site, *member) cure
		cause string
		// survives is whether its workers outlast the fault.
		survives bool
	}{
		"killed":     {func(_ *site, m *member) cure { return m.kill() }, "its port refuses connections", false},
		"terminated": {func(_ *site, m *member) cure { return m.terminate() }, "left the cluster", false},
		"hung":       {func(_ *site, m *member) cure { return m.hang() }, "gossip cannot reach it", true},
		"cut off":    {func(s *site, m *member) cure { return cut(only(m.machine), s.allBut(m.machine)) }, "gossip cannot reach it", true},
		"deaf":       {func(s *site, m *member) cure { return cutOneWay(s.allBut(m.machine), only(m.machine)) }, "gossip cannot reach it", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, 3*time.Minute, plan{heads: 1, nodes: 3})
			s.run(s.tenants("mover", 1))
			victim := s.starts("mover")[0]
			s.run(s.pinned("stayer", victim))

			cure := c.fault(s, victim)
			if next := s.awaitStarts("mover", 2)[1]; next == victim {
				t.Fatalf("the worker has started again on %s", victim)
			}
			nodes, err := s.client.Nodes(s.Ctx)
			s.Check(err)
			if node := nodes[slices.Index(s.nodes, victim)]; node.State != client.NodeDead || !strings.Contains(node.Cause, c.cause) {
				t.Errorf("%s is %s, with the cause %q", victim, node.State, node.Cause)
			}
			if !c.survives {
				s.await(victim.bare)
			}

			cure()
			s.awaitNodes(client.NodeAlive, victim)
			stayerStarts := 1
			if !c.survives {
				stayerStarts++
			}
			s.awaitStarts("stayer", stayerStarts)
			s.Eventually("only the worker that could not move to run there", func() bool { return victim.gpusInUse() == 1 })
			filler := s.pinned("filler", victim)
			filler.Roles[0].Workers = gpusPerNode - 1
			s.run(filler)
			if movers, stayers := len(s.starts("mover")), len(s.starts("stayer")); movers != 2 || stayers != stayerStarts {
				t.Errorf("the worker that moved has started %d times, and the other %d", movers, stayers)
			}
			s.noViolations()
		})
	}
}
