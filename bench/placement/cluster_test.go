package placement_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/muster/muster/internal/machine/gpu"
	"github.com/muster/muster/placement"
)

const gib = 1 << 30

var strategies = []placement.Strategy{placement.Pack, placement.Spread, placement.StrictPack, placement.StrictSpread}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// mixedNodes returns four kinds of node, shuffled over three zones and racks of 20. One in a hundred has a rare label.
func mixedNodes(tb testing.TB, r *rand.Rand, n int) []placement.Node {
	kinds := []struct {
		accel, machine    string
		gpus, cpus, gibis float64
	}{{"H100", "nvswitch", 8, 128, 1024}, {"A100", "pcie", 8, 96, 512}, {"L4", "", 4, 48, 192}, {"", "", 0, 64, 256}}
	nodes := make([]placement.Node, n)
	for i, j := range r.Perm(n) {
		kind := kinds[[]int{0, 0, 0, 0, 1, 1, 1, 2, 2, 3}[j%10]]
		nodes[i] = placement.Node{
			Name: fmt.Sprintf("n%05d", i), Resources: placement.Resources{"GPU": kind.gpus, "CPU": kind.cpus, "memory": kind.gibis * gib},
			Labels: map[string]string{"zone": fmt.Sprint("z", i/20%3), "rack": fmt.Sprint("r", i/20), "accel": kind.accel},
		}
		if j%100 == 0 {
			nodes[i].Labels["licence"] = "yes"
		}
		if kind.machine != "" {
			wiring, err := gpu.SimulatedWiring(kind.machine)
			if err != nil {
				tb.Fatal(err)
			}
			nodes[i].Wiring = wiring
		}
	}
	return nodes
}

// smallGroup has 1 to 4 bundles, each of its own shape. A third of them select a model or a zone.
func smallGroup(r *rand.Rand) placement.Request {
	req := placement.Request{Strategy: pick(r, strategies...)}
	var selector placement.Selector
	if r.IntN(3) == 0 {
		selector = pick(r, placement.Selector{"accel": "H100"}, placement.Selector{"accel": "in(H100,A100)"}, placement.Selector{"accel": "!L4"}, placement.Selector{"zone": "z1"})
	}
	for n := 1 + r.IntN(4); len(req.Bundles) < n; {
		gpus := pick(r, 0, 0.25, 0.5, 1, 1, 1, 2, 2, 4)
		if req.Strategy == placement.StrictPack {
			gpus = min(gpus, 2)
		}
		req.Bundles = append(req.Bundles, placement.Resources{"GPU": gpus, "CPU": float64(1 + r.IntN(12)), "memory": float64(1+r.IntN(64)) * gib})
		req.Selectors = append(req.Selectors, selector)
	}
	return req
}

// A cluster is a ledger, and the groups that it holds.
type cluster struct {
	testing.TB
	*rand.Rand
	ledger     *placement.Ledger
	nodes      []placement.Node
	running    []running
	used, gpus float64
	ids        int
}

type running struct {
	id   string
	gpus float64
}

func newCluster(tb testing.TB, r *rand.Rand, nodes []placement.Node) *cluster {
	c := &cluster{TB: tb, Rand: r, ledger: placement.NewLedger(), nodes: nodes}
	for _, n := range nodes {
		c.check(c.ledger.AddNode(n))
		c.gpus += n.Resources["GPU"]
	}
	return c
}

// filledCluster runs a seeded trace, in which one group ends for every two that
// start, until 70% of the GPUs are held. Then as many groups again come and go.
func filledCluster(tb testing.TB, nodes int) *cluster {
	r := rand.New(rand.NewPCG(1, 1))
	c := newCluster(tb, r, mixedNodes(tb, r, nodes))
	for c.used < 0.7*c.gpus {
		c.place(smallGroup(r))
		c.place(smallGroup(r))
		c.releaseAny()
	}
	for range len(c.running) {
		c.churn(smallGroup(r))
	}
	return c
}

func (c *cluster) check(err error) {
	if err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) newID() string {
	c.ids++
	return fmt.Sprintf("%016x", uint64(c.ids)*0x9e3779b97f4a7c15) // In no order, as real ones are.
}

func (c *cluster) place(req placement.Request) bool {
	slots, wait, _ := c.ledger.Plan(context.Background(), req)
	if wait == nil {
		c.reserve(c.newID(), req, slots)
	}
	return wait == nil
}

func (c *cluster) reserve(id string, req placement.Request, slots []placement.Slot) {
	c.check(c.ledger.Reserve(id, id, req, slots))
	c.running, c.used = append(c.running, running{id, gpusOf(req)}), c.used+gpusOf(req)
}

func gpusOf(req placement.Request) (gpus float64) {
	for _, bundle := range req.Bundles {
		gpus += bundle["GPU"]
	}
	return gpus
}

func (c *cluster) release(i int) {
	last := len(c.running) - 1
	c.ledger.Release(c.running[i].id)
	c.used -= c.running[i].gpus
	c.running[i], c.running = c.running[last], c.running[:last]
}

func (c *cluster) releaseAny() { c.release(c.IntN(len(c.running))) }

// churn places a group, and releases others until the cluster is back at 70%.
func (c *cluster) churn(req placement.Request) bool {
	placed := c.place(req)
	for c.used > 0.7*c.gpus {
		c.releaseAny()
	}
	return placed
}

// settle makes a queue's steps until it has no more.
func settle(queue *placement.Queue, ledger *placement.Ledger, place func(placement.Step)) {
	for {
		if step, more := queue.Next(ledger); step.Slots != nil {
			place(step)
		} else if more {
			continue
		} else if search := queue.Search(context.Background(), ledger); search != nil {
			search.Run()
			queue.Finish(search)
		} else {
			return
		}
	}
}

// A side is one of the two things that a benchmark compares.
type side struct {
	name string
	// round does some operations, and returns how many, and how long they took.
	round func() (int, time.Duration)
}

// compare has two sides take turns, and reports the time of each one's operation, and the second's as a multiple of the first's.
func compare(b *testing.B, small, large side) {
	var operations [2]int
	var spent [2]time.Duration
	for b.Loop() {
		for i, s := range []side{small, large} {
			n, took := s.round()
			operations[i], spent[i] = operations[i]+n, spent[i]+took
		}
	}
	micros := func(i int) float64 { return float64(spent[i].Microseconds()) / float64(operations[i]) }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(micros(0), "µs/"+small.name)
	b.ReportMetric(micros(1), "µs/"+large.name)
	b.ReportMetric(micros(1)/micros(0), "ratio")
}
