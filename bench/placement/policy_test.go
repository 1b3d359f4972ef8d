package placement_test

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/placement"
)

// This file plays one trace of jobs under three policies, on a clock of its own.

const (
	traceNodes = 32 // Of 8 GPUs each.
	bigGang    = 32 // GPUs.
)

type job struct {
	id                string
	req               placement.Request
	arrives, duration float64 // In minutes.
	starts            float64
}

// trace returns jobs that ask in all for nearly all that the cluster has. Most are small and short.
func trace(seed uint64, n int) (jobs []*job) {
	r := rand.New(rand.NewPCG(seed, 3))
	var work float64
	for i := range n {
		j := &job{id: fmt.Sprint(i), arrives: r.Float64(), duration: math.Exp(3 + r.NormFloat64())}
		switch kind := r.IntN(100); {
		case kind < 70:
			j.req.Bundles = []placement.Resources{{"GPU": pick(r, 0.5, 1, 1, 1, 2), "CPU": 4}}
		case kind < 88:
			j.req.Bundles = placement.Repeat(pick(r, 1, 2), placement.Resources{"GPU": 4, "CPU": 16})
		case kind < 96:
			j.req.Bundles = placement.Repeat(pick(r, 1, 2), placement.Resources{"GPU": 8, "CPU": 32})
		default:
			j.req.Bundles = placement.Repeat(pick(r, 4, 8), placement.Resources{"GPU": 8, "CPU": 32})
		}
		jobs, work = append(jobs, j), work+gpusOf(j.req)*j.duration
	}
	const load = 0.95
	for _, j := range jobs {
		j.arrives *= work / (load * traceNodes * 8)
	}
	slices.SortFunc(jobs, func(a, b *job) int { return cmp.Compare(a.arrives, b.arrives) })
	return jobs
}

// A policy is given the waiting jobs, oldest first, and starts those that it will.
type policy func(ledger *placement.Ledger, waiting []*job, start func(*job, []placement.Slot))

func muster() policy {
	queue, queued := placement.NewQueue(), map[string]*job{}
	return func(ledger *placement.Ledger, waiting []*job, start func(*job, []placement.Slot)) {
		for _, j := range waiting {
			if queued[j.id] == nil {
				queued[j.id] = j
				queue.Add(placement.Entry{ID: j.id, Holder: j.id, Request: j.req, Age: uint64(len(queued))})
			}
		}
		settle(queue, ledger, func(step placement.Step) { start(queued[step.ID], step.Slots) })
	}
}

// strictFIFO has Muster's solver, and lets no job pass another.
func strictFIFO(ledger *placement.Ledger, waiting []*job, start func(*job, []placement.Slot)) {
	for _, j := range waiting {
		slots, wait, _ := ledger.Plan(context.Background(), j.req)
		if wait != nil {
			return
		}
		start(j, slots)
	}
}

// spreadFirst puts each bundle on the node with the most free GPUs, and starts whichever jobs fit.
func spreadFirst(ledger *placement.Ledger, waiting []*job, start func(*job, []placement.Slot)) {
	refused := map[string]bool{}
	for _, j := range waiting {
		kind := fmt.Sprint(j.req.Bundles)
		if refused[kind] {
			continue
		}
		trial := ledger.Clone()
		var slots []placement.Slot
		for i, bundle := range j.req.Bundles {
			emptiest, most := "", -1.0
			for n := range traceNodes {
				if free := trial.Available(nodeName(n))["GPU"]; free > most {
					emptiest, most = nodeName(n), free
				}
			}
			one := placement.Request{Bundles: []placement.Resources{bundle}, Selectors: []placement.Selector{{placement.NodeLabel: emptiest}}}
			slot, wait, _ := trial.Plan(context.Background(), one)
			if refused[kind] = wait != nil || trial.Reserve(fmt.Sprint("trial", i), "", one, slot) != nil; refused[kind] {
				break
			}
			slots = append(slots, slot...)
		}
		if !refused[kind] {
			start(j, slots)
		}
	}
}

func nodeName(n int) string { return fmt.Sprintf("n%02d", n) }

type result struct {
	// use is the part of the GPUs' time that was held, from the first arrival to the last.
	use                 float64
	worstGang, meanWait float64
}

func play(tb testing.TB, jobs []*job, decide policy) (r result) {
	nodes := make([]placement.Node, traceNodes)
	for n := range nodes {
		nodes[n] = placement.Node{Name: nodeName(n), Resources: placement.Resources{"GPU": 8, "CPU": 64}}
	}
	c := newCluster(tb, nil, nodes)
	var waiting, started []*job
	ends := func(j *job) float64 { return j.starts + j.duration }
	for coming := jobs; len(coming)+len(started) > 0; {
		var now float64
		if len(started) == 0 || len(coming) > 0 && coming[0].arrives < ends(started[0]) {
			now, waiting, coming = coming[0].arrives, append(waiting, coming[0]), coming[1:]
		} else {
			c.ledger.Release(started[0].id)
			now, started = ends(started[0]), started[1:]
		}
		decide(c.ledger, slices.Clone(waiting), func(j *job, slots []placement.Slot) {
			c.check(c.ledger.Reserve(j.id, j.id, j.req, slots))
			j.starts, started = now, append(started, j)
			waiting = slices.DeleteFunc(waiting, func(other *job) bool { return other == j })
		})
		slices.SortFunc(started, func(a, b *job) int { return cmp.Compare(ends(a), ends(b)) })
	}
	if len(waiting) > 0 {
		tb.Fatalf("%d jobs never started", len(waiting))
	}
	last := jobs[len(jobs)-1].arrives
	for _, j := range jobs {
		r.use += gpusOf(j.req) * max(min(ends(j), last)-j.starts, 0) / (c.gpus * last)
		r.meanWait += (j.starts - j.arrives) / float64(len(jobs))
		if gpusOf(j.req) >= bigGang {
			r.worstGang = max(r.worstGang, j.starts-j.arrives)
		}
	}
	return r
}

// The clock is simulated, so the outcome is the same on any machine.
func TestTheQueueBeatsSimplerPolicies(t *testing.T) {
	jobs := trace(1, 1000)
	ours, fifo, spread := play(t, jobs, muster()), play(t, jobs, strictFIFO), play(t, jobs, spreadFirst)
	if ours.use <= fifo.use || ours.worstGang >= spread.worstGang {
		t.Errorf("Muster: %+v\nstrict FIFO: %+v\nspread first: %+v", ours, fifo, spread)
	}
}

func BenchmarkPolicies(b *testing.B) {
	for seed := range uint64(3) {
		jobs := trace(seed+1, 10_000)
		for _, p := range []struct {
			name string
			make func() policy
		}{{"muster", muster}, {"strict-fifo", func() policy { return strictFIFO }}, {"spread-first", func() policy { return spreadFirst }}} {
			b.Run(fmt.Sprintf("seed-%d/%s", seed+1, p.name), func(b *testing.B) {
				var r result
				for b.Loop() {
					r = play(b, jobs, p.make())
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(100*r.use, "%gpu-use")
				b.ReportMetric(r.worstGang, "min/worst-gang-wait")
				b.ReportMetric(r.meanWait, "min/mean-wait")
			})
		}
	}
}
