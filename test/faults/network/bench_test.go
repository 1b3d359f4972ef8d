//go:build faults

package network

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/placement"
)

var oneGPU = placement.Request{Bundles: []placement.Resources{{"GPU": 1}}}

// measure reports the median and the worst of the times that trial returns.
func measure(b *testing.B, heads int, trial func(*site) time.Duration) {
	s := newSite(b, time.Hour, plan{heads: heads, nodes: 5})
	s.reserve()
	var times []time.Duration
	for b.Loop() {
		time.Sleep(300*time.Millisecond + rand.N(500*time.Millisecond)) // The fault comes at any phase of the probes and keepalives.
		times = append(times, trial(s))
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((times[(len(times)-1)/2]+times[len(times)/2]).Seconds()/2, "median-s")
	b.ReportMetric(times[len(times)-1].Seconds(), "worst-s")
}

// reserve returns when a group with a bundle on every node was CREATED, so each of them has found the leader.
func (s *site) reserve() time.Time {
	request := placement.Request{Strategy: placement.StrictSpread, Bundles: slices.Repeat(oneGPU.Bundles, len(s.nodes))}
	group, err := s.client.Reserve(s.Ctx, request)
	created := time.Now()
	s.Check(err)
	s.Check(group.Release(s.Ctx))
	return created
}

func leaderFault(fault func(*member) cure) func(*site) time.Duration {
	return func(s *site) time.Duration {
		leader, start := s.leader(), time.Now()
		cure := fault(leader)
		created := s.reserve()
		cure()
		s.leader()
		return created.Sub(start)
	}
}

// nodeFault times a group until it is CREATED again, on another node.
func nodeFault(fault func(*member) cure) func(*site) time.Duration {
	return func(s *site) time.Duration {
		group, err := s.client.Reserve(s.Ctx, oneGPU)
		s.Check(err)
		victim, start := s.node(group.Bundles()[0].Node), time.Now()
		cure := fault(victim)
		for info, err := range group.Watch(s.Ctx) {
			if s.Check(err); info.State == client.GroupCreated && info.Bundles[0].Node != victim.name {
				break
			}
		}
		took := time.Since(start)
		cure()
		s.Check(group.Release(s.Ctx))
		s.reserve()
		return took
	}
}

func BenchmarkLeaderKilled(b *testing.B) { measure(b, 3, leaderFault((*member).kill)) }
func BenchmarkLeaderHung(b *testing.B)   { measure(b, 3, leaderFault((*member).hang)) }
func BenchmarkNodeKilled(b *testing.B)   { measure(b, 3, nodeFault((*member).kill)) }
func BenchmarkNodeHung(b *testing.B)     { measure(b, 3, nodeFault((*member).hang)) }

func BenchmarkLoneHeadRestarted(b *testing.B) {
	measure(b, 1, func(s *site) time.Duration {
		restart := s.heads[0].kill()
		time.Sleep(2 * time.Second) // Until nodes and clients try as seldom as they ever do.
		start := time.Now()
		restart()
		return s.reserve().Sub(start)
	})
}
