package client_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/client"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/worker"
)

// lingerers are actors that, once told to stop, keep their bundles until the test lets them go.
type lingerers struct {
	group    *client.Group
	live     atomic.Int32
	stopping chan struct{}
	letGo    func()
}

func (s setting) linger(request placement.Request) *lingerers {
	s.t.Helper()
	gone := make(chan struct{})
	l := &lingerers{stopping: make(chan struct{}, 100), letGo: sync.OnceFunc(func() { close(gone) })}
	s.t.Cleanup(l.letGo)
	l.group = must(s.client.Reserve(s.ctx, request))(s.t)
	worker.Register(l.group.ID(), func(_ context.Context, w *worker.Worker) error {
		l.live.Add(1)
		return w.OnStop(func() error {
			l.stopping <- struct{}{}
			<-gone
			l.live.Add(-1)
			return nil
		})
	})
	must(l.group.Spawn(s.ctx, l.group.ID(), client.WithMaxRestarts(1)))(s.t)
	return l
}

// wantNothingLeft reserves every GPU, which nodes confirm only once all earlier bundles there are gone.
func (s setting) wantNothingLeft(gpuCount int, l *lingerers) {
	s.t.Helper()
	equal(s.t, must(s.client.Groups(s.ctx, client.GroupFilter{}))(s.t), "[]")
	l.letGo()
	must(s.client.Reserve(s.ctx, placement.Request{Bundles: gpus(gpuCount, 1)}))(s.t)
	equal(s.t, l.live.Load(), "0")
	s.Check()
}

func waitingFor(text string) func(client.GroupInfo) bool {
	return func(info client.GroupInfo) bool { return strings.Contains(info.Reason, text) }
}

func TestGroupThatIsRemovedWhileItIsCreatedLeaksNothing(t *testing.T) {
	s := start(t, nodes(3, 1))
	earlier := s.linger(placement.Request{Bundles: gpus(1, 1)})
	check(t, earlier.group.Release(s.ctx))
	// One bundle waits for its GPU, one is confirmed, and the order for the third is on its way.
	s.CutOneWay("head-0", "node-2")
	group := must(s.client.Create(s.ctx, placement.Request{Bundles: gpus(3, 1)}))(t)
	equal(t, s.groupWhen(group, waitingFor("earlier users")).State, "PENDING")
	check(t, group.Release(s.ctx))
	s.Heal()
	s.wantNothingLeft(3, earlier)
}

func TestGroupThatIsRemovedWhileItMovesLeaksNothing(t *testing.T) {
	s := start(t, nodes(4, 1))
	l := s.linger(placement.Request{Bundles: gpus(2, 1)})
	// One bundle has moved off a node that still runs it, and the other is leaving.
	s.Partition("node-1")
	s.groupWhen(l.group, func(info client.GroupInfo) bool { return info.Bundles[1].Node == "node-2" })
	check(t, s.client.Drain(s.ctx, "node-0", client.WithDeadline(0)))
	s.receive(l.stopping)
	check(t, l.group.Release(s.ctx))
	check(t, s.client.Resume(s.ctx, "node-0"))
	s.Heal()
	s.wantNothingLeft(4, l)
}

func TestGroupsThatAreRemovedDuringAPreemptionLeakNothing(t *testing.T) {
	for _, first := range []string{"victim", "claimant"} {
		t.Run(first, func(t *testing.T) {
			s := start(t, nodes(1, 2))
			l := s.linger(placement.Request{Bundles: gpus(2, 1), Preemptible: true})
			removed, other := l.group, must(s.client.Create(s.ctx, placement.Request{Bundles: gpus(1, 2), Priority: 1}))(t)
			if s.receive(l.stopping); first == "claimant" {
				removed, other = other, removed
			}
			check(t, removed.Release(s.ctx))
			if first == "victim" {
				s.groupWhen(other, waitingFor("earlier users"))
			}
			l.letGo()
			check(t, other.Wait(s.ctx))
			check(t, other.Release(s.ctx))
			s.wantNothingLeft(2, l)
		})
	}
}
