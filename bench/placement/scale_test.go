package placement_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/placement"
)

// BenchmarkNodes places a group of 1 to 4 mixed bundles, and releases as much.
func BenchmarkNodes(b *testing.B) {
	small, large := filledCluster(b, 100), filledCluster(b, 10_000)
	run := func(name string, draw func(*cluster) placement.Request, keep bool) {
		b.Run(name, func(b *testing.B) {
			tried, refused := 0, 0
			on := func(c *cluster) side {
				return side{fmt.Sprint(len(c.nodes), "-nodes"), func() (placed int, took time.Duration) {
					for begun := time.Now(); time.Since(begun) < 50*time.Millisecond; {
						req := draw(c)
						start := time.Now()
						ok := keep && c.churn(req) || !keep && c.place(req)
						if ok && !keep {
							c.release(len(c.running) - 1)
						}
						// A refusal is slower than a placement, and more common among few nodes, so counting it would flatter the ratio.
						if tried++; ok {
							placed, took = placed+1, took+time.Since(start)
						} else {
							refused++
						}
					}
					return placed, took
				}}
			}
			compare(b, on(small), on(large))
			b.ReportMetric(100*float64(refused)/float64(tried), "%refused")
		})
	}
	run("all", func(c *cluster) placement.Request { return smallGroup(c.Rand) }, true)
	for _, strategy := range strategies {
		run(string(strategy), func(c *cluster) placement.Request {
			for {
				if req := smallGroup(c.Rand); req.Strategy == strategy {
					return req
				}
			}
		}, false)
	}
	one := func(selector func(*cluster) placement.Selector) func(*cluster) placement.Request {
		return func(c *cluster) placement.Request {
			return placement.Request{Bundles: []placement.Resources{{"CPU": 1}}, Selectors: []placement.Selector{selector(c)}}
		}
	}
	run("rare-label", one(func(*cluster) placement.Selector { return placement.Selector{"licence": "yes"} }), false)
	run("rare-rack", one(func(c *cluster) placement.Selector {
		return placement.Selector{"rack": pick(c.Rand, c.nodes...).Labels["rack"]}
	}), false)
	run("rare-name", one(func(c *cluster) placement.Selector {
		return placement.Selector{placement.NodeLabel: pick(c.Rand, c.nodes...).Name}
	}), false)
	run("one-rack", func(c *cluster) placement.Request {
		req := smallGroup(c.Rand)
		req.Topology = []placement.Domain{{Level: "rack"}}
		return req
	}, false)
}

// BenchmarkBundles places and releases one large group among 10,000 nodes.
func BenchmarkBundles(b *testing.B) {
	c := filledCluster(b, 10_000)
	worker, helper := placement.Resources{"GPU": 1, "CPU": 4}, placement.Resources{"CPU": 2, "memory": 4 * gib}
	for _, kind := range []struct {
		name    string
		request func(n int) placement.Request
	}{
		{"PACK", func(n int) placement.Request { return placement.Request{Bundles: placement.Repeat(n, worker)} }},
		{"SPREAD", func(n int) placement.Request {
			return placement.Request{Strategy: placement.Spread, Bundles: placement.Repeat(n, worker)}
		}},
		{"two-shapes", func(n int) placement.Request {
			return placement.Request{Bundles: slices.Concat(placement.Repeat(n*3/4, worker), placement.Repeat(n/4, helper))}
		}},
		{"runs-of-4-in-a-node", func(n int) placement.Request {
			return placement.Request{Bundles: placement.Repeat(n, worker), Topology: []placement.Domain{{Level: "node", Every: 4}}}
		}},
		{"runs-of-8-in-a-rack", func(n int) placement.Request {
			return placement.Request{Bundles: placement.Repeat(n, worker), Topology: []placement.Domain{{Level: "rack", Every: 8}}}
		}},
	} {
		b.Run(kind.name, func(b *testing.B) {
			of := func(n int) side {
				req := kind.request(n)
				return side{fmt.Sprint(n, "-bundles"), func() (int, time.Duration) {
					start := time.Now()
					if !c.place(req) {
						b.Fatalf("%d bundles were not placed", n)
					}
					c.release(len(c.running) - 1)
					return 1, time.Since(start)
				}}
			}
			compare(b, of(1000), of(10_000))
		})
	}
}

// A backlog is a cluster whose queue is kept at one length, with requests that nearly all differ.
type backlog struct {
	*cluster
	queue    *placement.Queue
	requests map[string]placement.Request
	length   int
	placed   int
}

func newBacklog(tb testing.TB, nodes, length int) *backlog {
	q := &backlog{cluster: filledCluster(tb, nodes), queue: placement.NewQueue(), requests: map[string]placement.Request{}, length: length}
	q.refill()
	return q
}

func (q *backlog) refill() {
	for len(q.requests) < q.length {
		req, id := smallGroup(q.Rand), q.newID()
		if q.IntN(10) == 0 {
			req = placement.Request{Bundles: placement.Repeat(8<<q.IntN(4), placement.Resources{"GPU": 1, "CPU": 4, "memory": float64(1+q.IntN(64)) * gib})}
		}
		q.requests[id] = req
		q.queue.Add(placement.Entry{ID: id, Holder: id, Request: req, Age: uint64(q.ids)})
		q.settle()
	}
}

func (q *backlog) settle() {
	settle(q.queue, q.ledger, func(step placement.Step) {
		q.reserve(step.ID, q.requests[step.ID], step.Slots)
		delete(q.requests, step.ID)
		q.placed++
	})
}

// BenchmarkWaiting releases a group, and has the queue place all that it then can.
func BenchmarkWaiting(b *testing.B) {
	for _, nodes := range []int{100, 1000} {
		b.Run(fmt.Sprint(nodes, "-nodes"), func(b *testing.B) {
			with := func(length int) side {
				q := newBacklog(b, nodes, length)
				return side{fmt.Sprint(length, "-waiting"), func() (releases int, took time.Duration) {
					for ; releases < 100; releases++ {
						start := time.Now()
						q.releaseAny()
						q.settle()
						took += time.Since(start)
						q.refill()
					}
					return releases, took
				}}
			}
			compare(b, with(100), with(10_000))
		})
	}
}

// BenchmarkTwelve plans twelve bundles that all differ, on nodes with little room to spare. It reports the worst too.
func BenchmarkTwelve(b *testing.B) {
	for _, nodes := range []int{100, 10_000} {
		b.Run(fmt.Sprint(nodes, "-nodes"), func(b *testing.B) {
			c, r := filledCluster(b, nodes), rand.New(rand.NewPCG(2, 2))
			var worst time.Duration
			for b.Loop() {
				req := placement.Request{Strategy: pick(r, placement.Pack, placement.Spread)}
				for range 12 {
					req.Bundles = append(req.Bundles, placement.Resources{"GPU": pick(r, 0.2, 0.3, 0.6, 1, 2, 3, 4), "CPU": float64(1 + r.IntN(48)), "memory": float64(1+r.IntN(256)) * gib})
				}
				start := time.Now()
				_, _, _ = c.ledger.Plan(context.Background(), req)
				worst = max(worst, time.Since(start))
			}
			b.ReportMetric(float64(worst.Microseconds()), "µs/worst")
		})
	}
}
