//go:build linux

package main

import (
	"slices"

	"github.com/muster/muster/bench/peers/party"
	"github.com/muster/muster/weights"
)

var (
	whole    = party.Layout{Size: 1}
	one      = []party.Layout{whole}
	fsdp     = []party.Layout{{Rank: 0, Size: 2}, {Rank: 1, Size: 2}}
	parallel = []party.Layout{{Rank: 0, Size: 2, Parallel: true}, {Rank: 1, Size: 2, Parallel: true}}
)

// An update says what moves, and how. Its rate counts the model once, however many receive it.
type update struct {
	network  network
	model    party.Model
	from, to []party.Layout
	// forced is the back end to ask for, if any, and expected the one that must carry the bytes.
	forced, expected string
	// shared has the publishers' tensors in memory that the endpoint allocates.
	staged, shared bool
}

func (u update) with(change func(*update)) update {
	change(&u)
	return u
}

func (u update) time(t *team, backend string, move func()) (s sample) {
	bytes := u.model.Bytes(whole)
	t.carries(backend == "tcp", bytes, func() { s = perGB(bytes, move) })
	t.require(u.network.allows(bytes, s.cost*float64(bytes)/1e9), "it moved %.3f GB/s, which the links do not allow", 1/s.cost)
	return s
}

// open gives samples that count all that a version needs: the pass for its checksums, the transfer, their check, and the commit.
func (u update) open(t *team) sampler {
	layouts := slices.Concat(u.from, u.to)
	ranks, seats := u.network.seat(t, len(layouts), u.forced, t.inGo())
	ranks.each(func(i int, p *process) {
		p.call("Weights.Start", party.WeightsSetup{
			Seat: seats[i], Model: u.model, Layout: layouts[i], Receives: i >= len(u.from), InPlace: !u.staged, Shared: u.shared && i < len(u.from),
		}, nil)
	})
	publishers, receivers := ranks[:len(u.from)], ranks[len(u.from):]
	return func(round int) sample {
		version := party.Version{Version: uint64(round)}
		offers, results := make([]weights.Offer, len(u.from)), make([]weights.Result, len(u.to))
		publishers.call("Weights.Fill", version)
		s := u.time(t, u.expected, func() {
			publishers.each(func(i int, p *process) { p.call("Weights.Publish", version, &offers[i]) })
			receivers.each(func(i int, p *process) { p.call("Weights.Load", offers[0], &results[i]) })
		})
		receivers.call("Weights.Check", version)
		for i, result := range results {
			want := u.model.Bytes(u.to[i])
			t.require(result.Backend == u.expected && result.Bytes == want, "receiver %d took %d bytes over %s, not %d over %s", i, result.Bytes, result.Backend, want, u.expected)
		}
		return s
	}
}

func (u update) muster(name string) contender { return contender{name: name, ours: true, open: u.open} }

func (u update) gloo() contender {
	return contender{name: "Gloo", open: func(t *team) sampler {
		ranks, seats := u.network.seat(t, 1+len(u.to), "", t.inPython("gloo_rank.py", "weights"))
		ranks.each(func(i int, p *process) {
			p.call("Weights.Start", struct {
				party.Seat
				Sizes []int64
			}{seats[i], u.model.Sizes(whole)}, nil)
		})
		return func(round int) sample {
			version := party.Version{Version: uint64(round)}
			ranks[0].call("Weights.Fill", version, nil)
			defer ranks[1:].call("Weights.Check", version)
			return u.time(t, "tcp", func() { ranks.call("Weights.Broadcast", nil) })
		}
	}}
}

func staged(u *update)    { u.staged = true }
func shared(u *update)    { u.shared = true }
func resharded(u *update) { u.from, u.to = fsdp, parallel }

func (b *bench) overTCP() update {
	return update{model: party.Qwen(sized(b, 1, 24)), from: one, to: one, forced: "tcp", expected: "tcp"}
}

// Two rounds of warming up touch both the tensors and their staged copy.
func (b *bench) weightsTCP() trial {
	u := b.overTCP()
	firstLoad := u.muster("first_load")
	firstLoad.fresh = true
	return trial{2, 9, []contender{u.muster("in place"), u.with(staged).muster("staged"), u.with(resharded).muster("resharded"), firstLoad, u.gloo()}}
}

func (b *bench) weightsLocal() trial {
	u := update{model: party.Qwen(sized(b, 1, 24)), from: one, to: slices.Repeat(one, 3), expected: "shm"}
	return trial{2, 9, []contender{u.muster("in place"), u.with(staged).muster("staged"), u.with(shared).muster("shared_source"), u.gloo()}}
}

// The links are far slower than page faults, so nothing is warmed up.
func (b *bench) weightsFanout() trial {
	u := update{network: shaped, model: party.Even(32, sized[int64](b, 4<<20, 128<<10)), from: one, to: slices.Repeat(one, 7), expected: "tcp"}
	return trial{0, 3, []contender{u.muster("in place"), u.with(staged).muster("staged"), u.with(func(u *update) { u.to = one }).muster("one_receiver"), u.gloo()}}
}

// weightsMemory gives the highest peak RSS of any rank beyond its tensors and their staged copy.
func (b *bench) weightsMemory() trial {
	peak := func(name string, u update) contender {
		return contender{name: name, ours: true, fresh: true, open: func(t *team) sampler {
			move := u.open(t)
			return func(int) (s sample) {
				for version := range 4 {
					move(1 + version)
				}
				for i, p := range t.processes {
					var size int64
					p.call("Process.PeakRSS", nil, &size)
					own := u.model.Bytes(slices.Concat(u.from, u.to)[i])
					if u.staged && i >= len(u.from) {
						own *= 2
					}
					s.cost = max(s.cost, float64(size-own))
				}
				return s
			}
		}}
	}
	u := b.overTCP()
	eighth := u.with(func(u *update) { u.model = party.Qwen(sized(b, 8, 24)) })
	return trial{0, 1, []contender{peak("in place", u), peak("staged", u.with(staged)), peak("resharded", u.with(resharded)), peak("eighth_of_the_model", eighth)}}
}
