//go:build faults

package heads

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/test/faults/internal/lab"
)

var kills = flag.Int("kills", 15, "how often the only head is killed")

// A stream makes requests from several goroutines, and records what was acknowledged.
type stream struct {
	rig
	client *client.Client
	stop   func()

	mu sync.Mutex
	// places has the bundles of each group, by name.
	places map[string]string
	jobs   []string
}

func (r rig) startStream(c *client.Client) *stream {
	ctx, cancel := context.WithCancel(r.Ctx)
	var writers sync.WaitGroup
	s := &stream{rig: r, client: c, places: map[string]string{}, stop: func() { cancel(); writers.Wait() }}
	r.Cleanup(s.stop)
	for writer := range 4 {
		writers.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				if err := s.request(fmt.Sprint("w", writer, "-", n), writer == 0 && n%4 == 0); err != nil {
					r.Error(err)
					return
				}
			}
		})
	}
	return s
}

// request fails if any step takes effect twice: a name would be taken, or a bundle added again.
func (s *stream) request(name string, withJob bool) error {
	group, err := s.client.Reserve(s.Ctx, sliver(name), client.Detached())
	if err != nil {
		return err
	}
	if _, err := group.Grow(s.Ctx, sliver("")); err != nil {
		return err
	} else if err := group.Wait(s.Ctx); err != nil {
		return err
	}
	info, err := group.Info(s.Ctx)
	if err != nil {
		return err
	} else if len(info.Bundles) != 2 {
		return fmt.Errorf("group %s has grown by one bundle, to %d", name, len(info.Bundles))
	}
	if withJob {
		role := job.Role{Name: "main", Resources: placement.Resources{"CPU": 1}, Command: []string{"sh", "-c", "echo $$ 1 >>" + s.Path(name+"-job.starts")}}
		if _, err := s.client.Submit(s.Ctx, job.Spec{Name: name + "-job", Roles: []job.Role{role}}); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.places[name] = fmt.Sprintf("%+v", info.Bundles); withJob {
		s.jobs = append(s.jobs, name+"-job")
	}
	return nil
}

// progresses waits until some more requests have been acknowledged.
func (s *stream) progresses() {
	s.Helper()
	count := func() int {
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.places)
	}
	goal := count() + 1 + rand.N(20)
	s.Eventually("more requests", func() bool { return count() >= goal || s.Failed() })
}

// verify ends the stream, and compares the ledger with what was acknowledged.
func (s *stream) verify() {
	s.stop()
	for _, name := range s.jobs {
		j, err := s.client.Job(s.Ctx, name)
		s.Check(err)
		if s.Check(j.Wait(s.Ctx)); len(s.Starts(name)) != 1 {
			s.Errorf("job %s has run %d times", name, len(s.Starts(name)))
		}
	}
	groups, err := s.client.Groups(s.Ctx, client.GroupFilter{})
	s.Check(err)
	for _, group := range groups {
		if got := fmt.Sprintf("%+v", group.Bundles); got != s.places[group.Name] && group.Name != "keep" {
			s.Errorf("group %s is at %s, and was acknowledged at %q", group.Name, got, s.places[group.Name])
		}
		delete(s.places, group.Name)
	}
	if len(s.places) > 0 {
		s.Errorf("acknowledged groups are lost: %v", s.places)
	}
	s.Undisturbed()
}

func TestOnlyHeadIsKilledAtAnyMoment(t *testing.T) {
	r, at := newRig(t), lab.Address()
	head := r.Start("head --data-dir head --listen %s", at)
	killWhileStarting := func() {
		time.Sleep(rand.N(40 * time.Millisecond)) // It picks the moment, and waits for nothing.
		head = head.Kill().Again()
	}
	killWhileStarting()
	r.StartNode("a", at)
	r.StartNode("b", at)
	c := r.Dial(at)
	r.Sleeper(c, "keep", 1, 0)
	s := r.startStream(c)
	for range *kills {
		s.progresses()
		head = head.Kill().Again()
		killWhileStarting()
	}
	s.verify()
}

func TestRetriedRequestsTakeEffectOnceAcrossLeaders(t *testing.T) {
	r := newRig(t)
	trio := r.startTrio()
	r.StartNode("a", trio.list)
	r.StartNode("b", trio.list)
	c := r.Dial(trio.addresses[0])
	r.Sleeper(c, "keep", 1, 0)
	s := r.startStream(c)
	for range 3 {
		leader := r.Leader(c, trio.addresses)
		s.progresses()
		trio.heads[leader].Kill()
		s.progresses()
		s.progresses()
		trio.heads[leader] = trio.heads[leader].Again()
	}
	s.verify()
}
