//go:build faults

package network

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/testkit/judge"
	"github.com/muster/muster/internal/testkit/judge/history"
)

var (
	soak = flag.Duration("soak", 90*time.Second, "how long the random faults go on")
	seed = flag.Uint64("seed", 0, "the seed of the random faults; 0 draws one")
)

// leastPerMinute is how much of each kind of work must succeed among the faults, for a run to mean anything.
const leastPerMinute = 5

// A trial is a cluster at work, and all that has been learned of it.
type trial struct {
	*site
	service *service
	history history.History
	judge   judge.Judge
	kept    []string

	mu   sync.Mutex
	done map[string]int
}

func TestRandomFaults(t *testing.T) {
	t.Parallel()
	seed := cmp.Or(*seed, rand.Uint64N(1e9)+1)
	t.Logf("seed %d", seed)
	var n nemesis
	t.Cleanup(func() { // Last, below the members' logs.
		if t.Failed() {
			t.Logf("the same faults: make soak-faults SEED=%d SOAK=%v%s", seed, *soak, &n.steps)
		}
	})
	r := &trial{site: newSite(t, *soak+4*time.Minute, plan{heads: 3, nodes: 6})}
	n.site, n.random, n.spared = r.site, rand.New(rand.NewPCG(seed, 0)), r.nodes[0]
	r.run(r.pinned("spared", n.spared))
	r.run(r.tenants("steady", len(r.nodes)))
	r.service = r.startService()

	stop := r.work(seed)
	for end := time.Now().Add(*soak); time.Now().Before(end) && !t.Failed(); r.noViolations() {
		n.step()
	}
	if stop(); t.Failed() {
		return
	}
	t.Logf("done among the faults: %v, with %d writes acknowledged, %d terms and %d deaths",
		r.done, r.history.Acknowledged(), len(said("leading the cluster", r.heads...)), len(said("node is dead", r.heads...)))
	for work, count := range r.done {
		if float64(count) < leastPerMinute*soak.Minutes() {
			t.Errorf("only %d %s have succeeded", count, work)
		}
	}
	if lines := said("node is dead.*"+n.spared.name, r.heads...); len(lines) > 0 {
		t.Fatalf("a head has given up on the healthy:\n%s", strings.Join(lines, "\n"))
	}
	r.service.stillHeld()
	if starts := len(r.starts("spared")); starts != 1 {
		t.Fatalf("the worker on the healthy node has started %d times", starts)
	}
	for _, name := range r.kept {
		_, _, _ = r.history.Group(r.Ctx, r.client, name) // The history judges the answer.
	}
	r.Check(r.history.Check())
	r.converges()
	r.empties()
	r.noViolations()
}

func (r *trial) count(work string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done[work]++
}

// work keeps the cluster busy and watched, until stop is called.
func (r *trial) work(seed uint64) (stop func()) {
	r.done = map[string]int{"groups": 0, "jobs": 0, "looks": 0}
	for _, chore := range chores {
		r.done[chore.name] = 0
	}
	ctx, cancel := context.WithCancel(r.Ctx)
	var running sync.WaitGroup
	stop = func() { cancel(); running.Wait() }
	repeat := func(pause time.Duration, do func()) {
		running.Go(func() {
			for ; ctx.Err() == nil && !r.Failed(); time.Sleep(pause) {
				do()
			}
		})
	}
	churners := make([]*churner, 5)
	for i := range churners {
		// The longer the run, the more names, or the search through one name's history would not end.
		churners[i] = &churner{r.site, r.dial(), &r.history, rand.New(rand.NewPCG(seed, uint64(i+1))), 4 + 2*int(soak.Minutes()), r.count}
	}
	observer := r.dial()
	r.Cleanup(stop)
	for _, c := range churners[:3] {
		repeat(100*time.Millisecond, c.group)
	}
	repeat(100*time.Millisecond, churners[3].job)
	repeat(*soak/50, func() { r.kept = append(r.kept, churners[4].keep(len(r.kept))) })
	// Most rounds wait until a dead peer is noticed. Some give up first.
	repeat(100*time.Millisecond, func() { _ = r.service.round(time.Second+rand.N(12*time.Second), r.count) })
	repeat(250*time.Millisecond, func() {
		if _, err := r.look(observer); errors.Is(err, judge.ErrBroken) {
			r.Error(err)
		} else if err == nil {
			r.count("looks")
		}
	})
	return stop
}

func (r *trial) look(c *client.Client) (view judge.View, err error) {
	err = r.within(patience, "a look", func(ctx context.Context) error {
		view, err = r.judge.Check(ctx, c)
		return err
	})
	return view, err
}

// settles waits until a look at the cluster, and at its machines, passes a check.
func (r *trial) settles(check func(judge.View) error) {
	r.Helper()
	r.await(func() error {
		view, err := r.look(r.client)
		if errors.Is(err, judge.ErrBroken) {
			r.Fatal(err)
		} else if err != nil {
			return err
		}
		return check(view)
	})
}

// converges waits until every member is back, and just the workers that the ledger has are running.
func (r *trial) converges() {
	r.leader()
	r.awaitNodes(client.NodeAlive, r.nodes...)
	r.settles(func(view judge.View) error {
		booked := map[string]int{}
		for _, group := range view.Groups {
			if group.State != client.GroupCreated && group.State != client.GroupRemoved {
				return fmt.Errorf("group %s is %s: %s", group.Name, group.State, group.Reason)
			}
			// A request that its client gave up on may have made a group, which has no workers.
			if group.Name == "service" || group.Name == "steady" || group.Name == "spared" {
				for _, bundle := range group.Bundles {
					booked[bundle.Node] += len(bundle.GPUs)
				}
			} else if group.State == client.GroupCreated && !strings.HasPrefix(group.Name, "kept") {
				r.Check(r.release(group))
			}
		}
		used := map[string]int{}
		for _, node := range r.nodes {
			if n := node.gpusInUse(); n > 0 {
				used[node.name] = n
			}
		}
		if want := len(r.nodes) + len(r.service.replicas) + 1; !maps.Equal(booked, used) || total(used) != want {
			return fmt.Errorf("%d workers should run; the GPUs that are booked are %v, and those in use %v", want, booked, used)
		}
		return nil
	})
	r.service.recovers()
}

func total(counts map[string]int) (sum int) {
	for _, n := range counts {
		sum += n
	}
	return sum
}

func (r *trial) release(info client.GroupInfo) error {
	if info.Job != "" {
		j, err := r.client.Job(r.Ctx, info.Job)
		if err != nil {
			return err
		}
		return j.Stop(r.Ctx)
	}
	group, err := r.client.Group(r.Ctx, info.ID)
	if err != nil {
		return err
	}
	return group.Release(r.Ctx)
}

// empties releases everything, and waits until no process is left and every GPU can be had.
func (r *trial) empties() {
	groups, err := r.client.Groups(r.Ctx, client.GroupFilter{})
	r.Check(err)
	for _, group := range groups {
		r.Check(r.release(group))
	}
	r.settles(func(view judge.View) (err error) {
		for i, node := range view.Nodes {
			if err = errors.Join(err, r.nodes[i].bare()); !maps.Equal(node.Available, node.Resources) {
				err = errors.Join(err, fmt.Errorf("%s has only %v free", node.Name, node.Available))
			}
		}
		return err
	})
	r.Start("muster run --address %s --workers %d --gpus %d -- true", strings.Join(r.addresses, ","), len(r.nodes), gpusPerNode).Exits(0, "")
}
