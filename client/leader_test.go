package client_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
)

func TestLeaderWithoutAMajorityAnswersNoRead(t *testing.T) {
	s := start(t, clustertest.Config{Heads: 3})
	must(s.client.Create(s.ctx, placement.Request{Name: "g", Bundles: cpus(1)}, client.Detached()))(t)
	s.Partition(s.Leader(), clustertest.Clients)
	defer s.Heal()

	// The others may have elected a leader already, for all that this one knows.
	brief, cancel := context.WithTimeout(s.ctx, 300*time.Millisecond)
	defer cancel()
	var reads sync.WaitGroup
	defer reads.Wait()
	for what, read := range map[string]func() error{
		"nodes":  func() error { return errorOf(s.client.Nodes(brief)) },
		"groups": func() error { return errorOf(s.client.Groups(brief, client.GroupFilter{})) },
		"a name": func() error { return errorOf(s.client.Group(brief, "g")) },
		"no job": func() error { return errorOf(s.client.Job(brief, "j")) },
		"demand": func() error { return errorOf(s.client.Demand(brief)) },
	} {
		reads.Go(func() {
			if err := read(); brief.Err() == nil {
				t.Errorf("it answered for %s (%v)", what, err)
			}
		})
	}
}

func TestClientLeavesAHungLeaderWithoutWaitingForItsConnectionToFail(t *testing.T) {
	s := start(t, clustertest.Config{Heads: 3})
	must(s.client.Nodes(s.ctx))(t)
	s.Pause(s.Leader())
	successor := s.Leader()
	// No attempt lasts long enough for a keepalive to matter, and nor do all of them together.
	for attempt := 0; ; attempt++ {
		brief, cancel := context.WithTimeout(s.ctx, 2*time.Second)
		err := errorOf(s.client.Nodes(brief))
		if cancel(); err == nil {
			return
		} else if attempt == 3 {
			t.Fatalf("%s leads, but the client says: %v", successor, err)
		}
	}
}

func TestRequestThatWasGivenUpNeverTakesEffectLater(t *testing.T) {
	s := start(t, nodes(0, 0))
	const requests = 40
	// Each request, its cancellation and its withdrawal reach the head together.
	s.CutOneWay(clustertest.Clients, "head-0")
	ctx, cancel := context.WithCancel(s.ctx)
	var all sync.WaitGroup
	errs := make([]error, requests)
	for i := range requests {
		all.Go(func() {
			if name := fmt.Sprint("r", i); i%2 == 0 {
				errs[i] = errorOf(s.client.Create(ctx, placement.Request{Name: name, Bundles: cpus(1)}, client.Detached()))
			} else {
				errs[i] = errorOf(s.client.Submit(ctx, job.Spec{Name: name, Roles: []job.Role{{Name: "main", Command: []string{"true"}}}}))
			}
		})
	}
	// The pauses only make the race likely. What follows must hold however they fall.
	time.Sleep(100 * time.Millisecond)
	cancel()
	time.Sleep(100 * time.Millisecond)
	s.Heal()
	all.Wait()
	for _, info := range must(s.client.Groups(s.ctx, client.GroupFilter{}))(t) {
		if !strings.Contains(fmt.Sprint(errs), info.ID) { // Else its caller was told how to remove it.
			s.groupWhen(must(s.client.Group(s.ctx, info.ID))(t), inState(client.GroupRemoved))
		}
	}
}
