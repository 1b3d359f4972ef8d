package clustertest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A Fault is a kind of step that [Cluster.Shake] takes. A later step ends it.
type Fault string

// The kinds of fault. Half of those for a head are aimed at the leader.
const (
	Kills      Fault = "kill"      // [Cluster.Kill], and later a restart.
	Stops      Fault = "stop"      // [Cluster.Stop], and later a restart.
	Pauses     Fault = "pause"     // [Cluster.Pause]
	Partitions Fault = "partition" // [Cluster.Partition], of one or two.
	Cuts       Fault = "cut"       // [Cluster.Cut] and [Cluster.CutOneWay]
	Delays     Fault = "delay"     // [Cluster.Delay], of 10 to 320 ms.
)

var allFaults = []Fault{Kills, Stops, Pauses, Partitions, Cuts, Delays}

// A blow is a fault that stands.
type blow struct {
	name string
	undo func()
}

func (s *storm) chooseTargets() {
	s.t.Helper()
	for _, name := range s.Spare {
		s.checkPlace(name)
	}
	for _, name := range slices.Sorted(maps.Keys(s.members)) {
		switch m := s.members[name]; {
		case m.stop == nil || slices.Contains(s.Spare, name):
		case slices.Contains(s.Cluster.heads, m):
			s.heads = append(s.heads, name)
		default:
			s.nodes = append(s.nodes, name)
		}
	}
	if s.places = slices.Concat(s.heads, s.nodes); len(s.places) == 0 {
		s.t.Fatalf("clustertest: every head and node is down or spared, so there is nothing to shake")
	}
	if !slices.Contains(s.Spare, Clients) {
		s.places = append(s.places, Clients)
	}
	if len(s.Faults) == 0 {
		s.Faults = allFaults
	}
	for _, fault := range s.Faults {
		if !slices.Contains(allFaults, fault) {
			s.t.Fatalf("clustertest: there is no fault %q, only %q", fault, allFaults)
		}
	}
}

// strike brings a fault. Blows may overlap, so each does nothing to a member that another has put in its way.
func (s *storm) strike(fault Fault) blow {
	name := s.target()
	m, title := s.members[name], string(fault)+" "+name
	switch fault {
	case Kills, Stops:
		if fault == Kills {
			s.Kill(name)
		} else {
			s.Stop(name)
		}
		return blow{title, func() {
			if m.stop == nil {
				s.start(m)
			}
		}}
	case Pauses:
		s.setPaused(m, m.stop != nil)
		return blow{title, func() { s.Unpause(name) }}
	default:
		r, title := s.networkRule(fault, name)
		return blow{title, s.fabric.impose(r)}
	}
}

func (s *storm) networkRule(fault Fault, name string) (r rule, title string) {
	r = rule{from: []string{name}, to: []string{Others}, bothWays: true}
	other, variant := s.places[s.random.IntN(len(s.places))], s.random.IntN(6)
	switch fault {
	case Delays:
		r.delay = 10 * time.Millisecond << variant
		return r, fmt.Sprintf("delay %s by %v", name, r.delay)
	case Partitions:
		if variant < 2 && other != name {
			r.from = append(r.from, other)
		}
		return r, "partition " + strings.Join(r.from, " with ")
	default:
		if variant < 4 && other != name {
			r.to = []string{other}
		}
		if r.bothWays = variant < 2; r.bothWays {
			return r, fmt.Sprintf("cut %s from %s", name, r.to[0])
		} else if variant%2 == 1 {
			r.from, r.to = r.to, r.from
		}
		return r, fmt.Sprintf("cut the way from %s to %s", r.from[0], r.to[0])
	}
}

// target returns a head two times in five, and else a node.
func (s *storm) target() string {
	if len(s.nodes) > 0 && (len(s.heads) == 0 || s.random.IntN(5) >= 2) {
		return s.nodes[s.random.IntN(len(s.nodes))]
	}
	name := s.heads[s.random.IntN(len(s.heads))]
	if s.random.IntN(2) == 0 {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if leaders := s.leaders(ctx); len(leaders) > 0 && slices.Contains(s.heads, leaders[0].name) {
			return leaders[0].name
		}
	}
	return name
}
