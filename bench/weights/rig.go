package main

import (
	"crypto/rand"
	_ "embed"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/muster/muster/weights"
)

// A sample is the seconds that each step of one update took.
type sample struct{ publish, stage, commit float64 }

// A rig is running ranks that move one version after another.
type rig interface {
	sample(version uint64) sample
	stop()
}

// An update says what Muster moves, and how.
type update struct {
	network  network
	model    Model
	from, to []Layout
	inPlace  bool
}

type musterRig struct {
	update
	publishers, receivers processes
}

func (u update) start() *musterRig {
	executable, err := os.Executable()
	must(err)
	key, master := rand.Text()+rand.Text(), u.network.master()
	var all processes
	var setups []Setup
	for i, layout := range slices.Concat(u.from, u.to) {
		host, _, ip := u.network.place(i)
		s := Setup{
			Name: fmt.Sprint("publisher", i), IP: ip, Key: key, Model: u.model, Layout: layout, Master: master,
			Receives: i >= len(u.from), InPlace: u.inPlace, BucketSize: *bucketSize, Profiles: *profiles,
		}
		if s.Receives {
			s.Name = fmt.Sprint("receiver", i-len(u.from))
		}
		all, setups = append(all, startProcess(s.Name, host, executable, "-rank")), append(setups, s)
	}
	all.each(func(i int, p *process) { p.call("Rank.Start", setups[i], new(None)) })
	return &musterRig{u, all[:len(u.from)], all[len(u.from):]}
}

func (r *musterRig) sample(version uint64) (s sample) {
	offers, results := make([]weights.Offer, len(r.from)), make([]weights.Result, len(r.to))
	r.publishers.call("Rank.Fill", version)
	s.publish = r.publishers.each(func(i int, p *process) { p.call("Rank.Publish", version, &offers[i]) })
	s.stage = r.receivers.each(func(i int, p *process) { p.call("Rank.Stage", offers[0], &results[i]) })
	s.commit = r.receivers.call("Rank.Commit", None{})
	r.receivers.call("Rank.Check", version)
	for i, result := range results {
		if want := r.model.bytes(r.to[i]); result.Backend != "tcp" || result.Bytes != want {
			log.Fatalf("receiver %d took %d bytes over %s, not %d over tcp", i, result.Bytes, result.Backend, want)
		}
		for _, note := range result.Notes {
			log.Printf("receiver %d: %s", i, note)
		}
	}
	return s
}

func (r *musterRig) stop() { slices.Concat(r.receivers, r.publishers).stop() }

//go:embed gloo_broadcast.py
var glooRank string

// A glooRig broadcasts from its first rank, one tensor at a time.
type glooRig struct{ processes }

type arguments map[string]any

func startGloo(n network, model Model, receivers int) (r glooRig) {
	var sizes []int64
	for _, t := range model.tensors(whole) {
		sizes = append(sizes, sizeOf(t))
	}
	for rank := range 1 + receivers {
		host, _, _ := n.place(rank)
		r.processes = append(r.processes, startProcess(fmt.Sprint("Gloo's rank ", rank), host, "env", "TORCH_CPP_LOG_LEVEL=ERROR", *python, "-c", glooRank))
	}
	master := n.master()
	r.each(func(rank int, p *process) {
		_, device, _ := n.place(rank)
		p.call("start", arguments{"master": master, "interface": device, "rank": rank, "size": 1 + receivers, "sizes": sizes}, new(None))
	})
	return r
}

func (r glooRig) sample(version uint64) sample {
	r.processes[:1].call("fill", arguments{"version": version})
	seconds := r.call("broadcast", arguments{})
	r.processes[1:].call("check", arguments{"version": version})
	return sample{stage: seconds}
}
