package client_test

import (
	"testing"

	"github.com/muster/muster/client"
	"github.com/muster/muster/placement"
)

// bundlesOf asks each actor which bundle it is in.
func (s setting) bundlesOf(actors client.Actors) (bundles []int) {
	s.t.Helper()
	for _, who := range must(client.CallAll[Identity](s.ctx, actors, Who{}))(s.t) {
		bundles = append(bundles, who.Bundle)
	}
	return bundles
}

func TestSpawnIntoARole(t *testing.T) {
	s := start(t, nodes(1, 3))
	must(s.client.Reserve(s.ctx, must(placement.DeviceGroups{ProcsPerNode: 4, Groups: []placement.DeviceGroup{
		{Name: "train", Device: "GPU", Count: 1, Workers: []string{"trainer"}},
		{Name: "serve", Device: "GPU", Ranks: []int{2, 1}, Workers: []string{"rollout"}},
	}}.Request(placement.Pack))(t)))(t)
	group := must(s.client.Group(s.ctx, must(s.client.Groups(s.ctx, client.GroupFilter{}))(t)[0].ID))(t)
	equal(t, s.bundlesOf(must(group.Spawn(s.ctx, "probe", client.InRole("rollout")))(t)), "[2 1]")
	wantError(t, errorOf(group.Spawn(s.ctx, "probe", client.InRole("rolout"))), placement.ErrInvalid, `did you mean "rollout"?`)
}

func TestSpawnIntoAnyBundleTakesTheEmptiest(t *testing.T) {
	s := start(t, nodes(1, 3))
	group, first := s.spawn(3, client.InBundles(0, 0, 1))
	equal(t, s.bundlesOf(must(group.Spawn(s.ctx, "probe", client.InAnyBundle(1)))(t)), "[2]")
	check(t, first.Stop(s.ctx))
	equal(t, s.bundlesOf(must(group.Spawn(s.ctx, "probe", client.InAnyBundle(4)))(t)), "[0 1 2 0]")
	wantError(t, errorOf(group.Spawn(s.ctx, "probe", client.InAnyBundle(0))), placement.ErrInvalid, "not 0")
	wantError(t, errorOf(group.Spawn(s.ctx, "probe", client.InRole("a"))), placement.ErrInvalid, "no roles")
}

func TestConcurrentActorRunsSoManyCallsAtOnce(t *testing.T) {
	s := start(t, nodes(1, 1))
	group, actors := s.spawn(1, client.WithConcurrency(2))
	g := newGate(t)
	block := func() *client.Pending[struct{}] {
		call := client.Start[struct{}](s.ctx, actors[0], Block{g.name})
		s.receive(g.entered)
		return call
	}
	first := block()
	must(client.Call[Identity](s.ctx, actors[0], Who{}))(t) // It overtakes the first.
	second := block()

	// The panic would cancel both of them if it did not wait for a slot.
	panicking := client.Start[struct{}](s.ctx, actors[0], Panic{})
	must(group.Spawn(s.ctx, "probe"))(t) // Far more work than the call needs to arrive.
	if len(g.cancelled) > 0 {
		t.Fatal("a third call ran")
	}
	g.open <- struct{}{}
	wantError(t, errorOf(panicking.Wait(s.ctx)), client.ErrPanic)
	s.receive(g.cancelled)
	if one, other := errorOf(first.Wait(s.ctx)), errorOf(second.Wait(s.ctx)); (one == nil) == (other == nil) {
		t.Errorf("one call was to succeed, and one to end with the actor; got %v and %v", one, other)
	}
	wantError(t, errorOf(group.Spawn(s.ctx, "probe", client.WithConcurrency(5), client.WithMailbox(4))), placement.ErrInvalid, "the concurrency is 5")
}

func TestReferencesLeadAnotherClientToTheSameActors(t *testing.T) {
	s := start(t, nodes(1, 2))
	_, actors := s.spawn(2)
	other := s.Client()
	equal(t, s.bundlesOf(must(other.Resolve(s.ctx, actors[1].Ref(), actors[0].Ref()))(t)), "[1 0]")

	ref := actors[0].Ref()
	ref.Rank = 2
	wantError(t, errorOf(other.Resolve(s.ctx, ref)), placement.ErrInvalid, "no rank 2")
	ref.Spawn = "unknown"
	wantError(t, errorOf(other.Resolve(s.ctx, ref)), client.ErrNotFound)
}
