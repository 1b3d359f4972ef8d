//go:build faults

package network

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/placement"
)

func TestWorkGoesOnWhileTheOnlyHeadIsDeadBeyondEveryTimeout(t *testing.T) {
	outage := timing.Default().MassGrace + 5*time.Second
	b := newBusySite(t, plan{heads: 1, nodes: 3}, outage)
	places := func() (text string) {
		groups, err := b.client.Groups(b.Ctx, client.GroupFilter{})
		b.Check(err)
		for _, group := range groups {
			text += fmt.Sprintln(group.ID, group.Bundles)
		}
		return text
	}
	before := places()
	restart := b.heads[0].kill()
	b.serve(outage)
	restart()
	b.undisturbed()
	if after := places(); after != before {
		t.Errorf("the groups were\n%sand are\n%s", before, after)
	}
}

func TestLeaderThatIsCutOffGrantsAndKillsNothing(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(s *site, leader *machine) cure{
		"from every member": func(s *site, leader *machine) cure { return cut(only(leader), s.allBut(leader, s.desk)) },
		"it cannot send":    func(s *site, leader *machine) cure { return cutOneWay(only(leader), s.allBut(leader, s.desk)) },
		"it cannot hear":    func(s *site, leader *machine) cure { return cutOneWay(s.allBut(leader, s.desk), only(leader)) },
		"from the heads": func(s *site, leader *machine) cure {
			return cut(only(leader), s.allBut(leader, s.desk, s.nodes[0].machine, s.nodes[1].machine, s.nodes[2].machine))
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBusySite(t, plan{heads: 3, nodes: 3}, beyondGrace)
			leader := b.leader()
			// Clients reach this head and no other, so whatever they are granted, it has granted.
			apart := cut(only(b.desk), b.machinesOfHeadsBut(leader))
			heal := fault(b.site, leader.machine)
			request := placement.Request{Name: "refused", Bundles: []placement.Resources{{"CPU": 1}}}
			if b.within(3*time.Second, "a request", func(ctx context.Context) error {
				_, err := b.client.Create(ctx, request, client.Detached())
				return err
			}) == nil {
				t.Error("one head of three has granted a group")
			}
			apart()
			b.serve(beyondGrace)
			b.undisturbed()

			heal()
			b.leader()
			b.undisturbed()
		})
	}
}

func (s *site) machinesOfHeadsBut(one *member) (others []*machine) {
	for _, head := range s.heads {
		if head != one {
			others = append(others, head.machine)
		}
	}
	return others
}

// The machine says nothing as it goes, so nobody is told that a connection has closed.
func TestLeadersMachineVanishes(t *testing.T) {
	b := newBusySite(t, plan{heads: 3, nodes: 3}, beyondGrace)
	leader := b.leader()
	cut(only(leader.machine), b.allBut(leader.machine))
	leader.kill()
	b.serve(beyondGrace)
	b.undisturbed()
}
