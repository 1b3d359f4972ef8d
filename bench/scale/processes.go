package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
)

// runJob runs so many workers of one GPU, each on a node of its own, to their end.
func runJob(c *client.Client, workers int, selector placement.Selector, command ...string) (*client.Job, error) {
	submitted := get(c.Submit(ctx, job.Spec{Strategy: placement.StrictSpread, Roles: []job.Role{{
		Name: "worker", Workers: workers, Resources: placement.Resources{placement.GPU: 1}, LabelSelector: selector, Command: command,
	}}}))
	return submitted, submitted.Wait(ctx)
}

func processes() {
	const size, victims = 50, 5
	fmt.Printf("%d processes of the real node, with simulated GPUs\n", size)
	s := newSite()
	defer s.close()
	row("all have joined after", "%.1f s", timed(func() {
		for range size {
			s.addNode()
		}
		await("the nodes to join", func() bool { return s.living() == size })
	}).Seconds())
	row("a job with a worker on each runs to its end in", "%.1f s", timed(func() { get(runJob(s.client, size, nil, "true")) }).Seconds())

	time.Sleep(5 * time.Second)
	all := []process{s.head.process()}
	for _, node := range s.nodes {
		all = append(all, node.process())
	}
	percent := load(20*time.Second, all...)
	var cpu, memory float64
	for i, node := range all[1:] {
		cpu, memory = cpu+percent[1+i]/size, memory+node.proportional()/size
	}
	row("the idle head takes", "%.1f%% of a core, and %.0f MiB", percent[0], mib(all[0].resident()))
	row("an idle node takes", "%.1f%% of a core, and %.0f MiB of PSS", cpu, mib(memory))
	s.requireLiving(size)

	group := get(s.client.Reserve(ctx, placement.Request{Strategy: placement.StrictSpread, Bundles: placement.Repeat(size-victims, placement.Resources{placement.GPU: 8})}))
	lost := map[string]bool{}
	for _, bundle := range group.Bundles()[:victims] {
		lost[bundle.Node] = true
	}
	row(fmt.Sprintf("%d die at once; a group on %d is whole after", victims, size-victims), "%.2f s", timed(func() {
		for _, node := range slices.DeleteFunc(slices.Clone(s.nodes), func(node *daemon) bool { return !lost[node.name] }) {
			node.kill()
		}
		awaitMove(group, lost)
	}).Seconds())
	s.requireLiving(size - victims)
}
