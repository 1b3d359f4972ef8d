//go:build linux

package main

import (
	"cmp"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/muster/muster/bench/peers/party"
)

// A sample is what one unit of work cost: an operation, or a GB.
type sample struct {
	// cost is in seconds, or in bytes of memory.
	cost float64
	// cpu is the whole machine's seconds. Only transfers have it.
	cpu       float64
	latencies []float64
}

// perGB times the moving of some bytes.
func perGB(bytes int64, move func()) sample {
	cpu, start := busySeconds(), time.Now()
	move()
	return sample{cost: time.Since(start).Seconds() / (float64(bytes) / 1e9), cpu: (busySeconds() - cpu) / (float64(bytes) / 1e9)}
}

func perOperation(t party.Timing) sample { return sample{cost: t.Seconds, latencies: t.Latencies} }

// A sampler takes one sample. Each round has another number.
type sampler func(round int) sample

// A contender is one way to do a trial's work.
type contender struct {
	name string
	// ours is set for Muster's.
	ours bool
	// open starts its processes.
	open func(*team) sampler
	// fresh gives each sample new processes.
	fresh bool
}

// A trial is contenders that do the same work. Muster's headline comes first.
type trial struct {
	warmUps, rounds int
	contenders      []contender
}

// An outcome is a contender's samples, one for each round, or why it has none.
type outcome struct {
	contender
	samples []sample
	err     error

	team *team
	take sampler
}

// takeTurns samples the contenders in rotating order, and rests before each sample.
func (b *bench) takeTurns(t trial, rest func()) (all []*outcome) {
	if b.tiny { // A second round shows that new bytes replace the old.
		t.warmUps, t.rounds = min(t.warmUps, 1), 1
		t.contenders = slices.DeleteFunc(t.contenders, func(c contender) bool { return !c.ours })
	}
	t.rounds = cmp.Or(int(b.rounds), t.rounds)
	for _, c := range t.contenders {
		all = append(all, &outcome{contender: c})
	}
	for round := range t.warmUps + t.rounds {
		for turn := range all {
			o := all[(round+turn)%len(all)]
			if s := o.sample(b, round+1, rest); round >= t.warmUps {
				o.samples = append(o.samples, s)
			}
		}
	}
	for _, o := range all {
		o.stop()
	}
	return all
}

func (o *outcome) sample(b *bench, round int, rest func()) sample {
	if o.err != nil {
		return sample{}
	}
	if o.team == nil {
		o.team = b.newTeam()
		o.take = o.open(o.team)
	}
	o.team.signal(syscall.SIGCONT)
	rest()
	s := o.take(round)
	o.team.require(s.cost > 0, "it measured nothing")
	if o.fresh || o.team.err() != nil {
		o.stop()
	} else if !o.ours { // NIXL spins while it waits, and Ray's daemons are never at rest.
		o.team.signal(syscall.SIGSTOP)
	}
	return s
}

func (o *outcome) stop() {
	if o.team != nil {
		o.err, o.team = errors.Join(o.err, o.team.stop()), nil
	}
}

func (o *outcome) costs() (costs series) {
	for _, s := range o.samples {
		costs = append(costs, s.cost)
	}
	return costs
}
