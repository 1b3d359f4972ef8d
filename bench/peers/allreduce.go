//go:build linux

package main

import (
	"math"

	"github.com/muster/muster/bench/peers/party"
)

// allReduce times some calls in a row on four ranks, from the first rank's start to the last one's finish.
func allReduce(bytes, calls int) func(*bench) trial {
	return func(b *bench) trial {
		ranks := func(command []string, forced, expected string) func(*team) sampler {
			return func(t *team) sampler {
				ranks, seats := loopback.seat(t, 4, forced, command)
				ranks.each(func(i int, p *process) {
					var backend string
					p.call("Reducer.Start", seats[i], &backend)
					t.require(backend == expected, "the group is on %s, not %s", backend, expected)
				})
				return func(round int) sample {
					spans := make([]party.Span, len(ranks))
					order := party.Reduction{Bytes: sized(b, bytes, min(bytes, 1<<20)), Calls: calls, Salt: round}
					// Small tensors travel with the notices, whatever the back end.
					t.carries(expected == "tcp" || order.Bytes < 64<<10, int64(order.Bytes*calls), func() {
						ranks.each(func(i int, p *process) { p.call("Reducer.Reduce", order, &spans[i]) })
					})
					all := party.Span{Start: math.MaxInt64}
					for _, span := range spans {
						all = party.Span{Start: min(all.Start, span.Start), Finish: max(all.Finish, span.Finish)}
					}
					return sample{cost: float64(all.Finish-all.Start) / 1e9 / float64(calls)}
				}
			}
		}
		return trial{1, 15, []contender{
			{name: "shm", ours: true, open: ranks(b.inGo(), "", "shm")},
			{name: "tcp", ours: true, open: ranks(b.inGo(), "tcp", "tcp")},
			{name: "Gloo", open: ranks(b.inPython("gloo_rank.py", "reducer"), "", "tcp")},
		}}
	}
}
