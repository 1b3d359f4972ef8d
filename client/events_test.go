package client_test

import (
	"fmt"
	"iter"
	"slices"
	"testing"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/placement"
)

func (s setting) events(filter client.EventFilter) (all []client.Event) {
	s.t.Helper()
	for event, err := range s.client.Events(s.ctx, filter) {
		check(s.t, err)
		all = append(all, event)
	}
	return all
}

func TestFollowerOfEventsMissesAndRepeatsNoneWhenTheLeaderDies(t *testing.T) {
	s := start(t, clustertest.Config{Heads: 3})
	next, stop := iter.Pull2(s.client.FollowEvents(s.ctx, client.EventFilter{}))
	defer stop()
	var seen []client.Event
	until := func(kind client.EventKind, name string) {
		for {
			event, err, _ := next()
			check(t, err)
			if seen = append(seen, event); event.Kind == kind && event.Name == name {
				return
			}
		}
	}
	must(s.client.Create(s.ctx, placement.Request{Name: "before", Bundles: cpus(1)}, client.Detached()))(t)
	until(client.EventWaiting, "before")
	former := s.Leader()
	s.Kill(former)
	must(s.client.Create(s.ctx, placement.Request{Name: "after", Bundles: cpus(1)}, client.Detached()))(t)
	until(client.EventWaiting, "after")

	if kept := s.events(client.EventFilter{}); len(kept) < len(seen) || !slices.Equal(kept[:len(seen)], seen) {
		t.Errorf("the follower saw\n%v\nand the new leader has\n%v", seen, kept)
	}
	elections := slices.DeleteFunc(seen, func(e client.Event) bool { return e.Kind != client.EventElected })
	if len(elections) < 2 || elections[0].Subject != "head" {
		t.Errorf("the elections are %v", elections)
	}
	if problems := must(s.client.Status(s.ctx))(t).Problems; !slices.ContainsFunc(problems, func(p client.Problem) bool { return p.Name == s.Address(former) }) {
		t.Errorf("the status misses that %s is down: %v", former, problems)
	}
}

func TestWorkersAndEventsOfActors(t *testing.T) {
	s := start(t, nodes(2, 1))
	group, actors := s.spawn(2, client.WithMaxRestarts(1))
	wantError(t, errorOf(client.Call[struct{}](s.ctx, actors[1], Panic{})), client.ErrPanic)
	for event, err := range s.client.FollowEvents(s.ctx, client.EventFilter{Group: group.ID()}) {
		if check(t, err); event.Kind == client.EventRestarted {
			break
		}
	}
	node := must(client.Call[Identity](s.ctx, actors[1], Who{}))(t).Node

	var got []string
	for _, w := range must(s.client.Workers(s.ctx, client.WorkerFilter{}))(t) {
		got = append(got, fmt.Sprintf("%v %s %d %d %v %d %v", w.Group == group.ID(), w.Role, w.Instance, w.Rank, w.GPUs, w.Restarts, w.LastFailure != nil))
	}
	equal(t, got, "[true probe 0 0 [0] 0 false true probe 0 1 [0] 1 true]")
	if there := must(s.client.Workers(s.ctx, client.WorkerFilter{Node: node}))(t); len(there) != 1 || there[0].Rank != 1 {
		t.Errorf("on %s are %+v", node, there)
	}
	if failed := s.events(client.EventFilter{Node: node, Last: 1})[0]; failed.Kind != client.EventWorkerFailed || failed.ID != group.ID() {
		t.Errorf("the last event on %s is %+v", node, failed)
	}
	wantError(t, errorOf(s.client.Workers(s.ctx, client.WorkerFilter{Job: "a", Node: node})), placement.ErrInvalid)
}
