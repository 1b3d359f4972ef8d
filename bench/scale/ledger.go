package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/placement"
)

const (
	groupsPerNode = 10
	callers       = 64
)

// figures are those that are compared between sizes.
type figures struct{ filling, steady, bundles, peak float64 }

func ledger() {
	small := holdGroups(*nodes / 10)
	large := holdGroups(*nodes)
	fmt.Printf("From %d to %d nodes\n", *nodes/10, *nodes)
	filling, steady := large.filling/small.filling, large.steady/small.steady
	row("reservations a second, filling; full", "× %.2f; × %.2f; at least 0.5: %s", filling, steady, mark(min(filling, steady) >= 0.5))
	memory, state := large.peak/small.peak, large.bundles/small.bundles
	row("the head's peak memory", "× %.1f; at most the state's × %.1f: %s", memory, state, mark(memory <= state))
	row("", "%.0f MiB; at most 1024: %s", mib(large.peak), mark(large.peak <= 1<<30))
}

// A holding is a cluster of simulated nodes, and the groups on it.
type holding struct {
	*site
	fleets   fleets
	requests []placement.Request
	groups   []*client.Group
}

func newHolding(s *site, nodes int) *holding {
	requests := workload(groupsPerNode*nodes, 0.7*gpusPerNode*float64(nodes))
	return &holding{site: s, fleets: startFleets(s.address, nodes, *share), requests: requests, groups: make([]*client.Group, len(requests))}
}

func holdGroups(nodes int) (f figures) {
	fmt.Printf("%d simulated nodes, %d to a connection\n", nodes, min(*share, nodes/10))
	h := newHolding(newSite(), nodes)
	row("all have joined after", "%.1f s", timed(h.fleets.awaitWelcome).Seconds())
	f.filling = rate("reserving every group, from 64 callers", callers, len(h.groups), h.reserve)
	f.bundles = h.describe()
	f.steady = rate("releasing and reserving again, from 64 callers", callers, min(len(h.groups), 20_000), h.renew)
	rate("the same, from one", 1, min(len(h.groups), 1000), h.renew)

	var before [sha256.Size]byte
	row("listing every group", "%.1f s", timed(func() { before = h.places() }).Seconds())
	time.Sleep(5 * time.Second)
	row("the idle head takes, of a core", "%.1f%%", load(15*time.Second, h.head.process())[0])
	f.peak = h.head.process().peak()
	row("its memory; at its peak", "%.0f MiB; %.0f MiB", mib(h.head.process().resident()), mib(f.peak))

	h.restart()
	if h.places() != before {
		log.Fatal("the groups are not as they were before the restart")
	}
	h.requireLiving(nodes)
	h.repair()
	h.requireLiving(nodes - nodes/10)
	row("the restarted head's memory, at its peak", "%.0f MiB", mib(h.head.process().peak()))
	f.peak = max(f.peak, h.head.process().peak())
	h.close()
	h.fleets.close()
	return f
}

func (h *holding) reserve(i int) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	return timed(func() { h.groups[i] = get(h.client.Reserve(ctx, h.requests[i], client.Detached())) })
}

// renew's latency leaves the release out.
func (h *holding) renew(i int) time.Duration {
	must(h.groups[i].Release(ctx))
	return h.reserve(i)
}

// describe prints what the head says that it holds, and returns the number of bundles.
func (h *holding) describe() (bundles float64) {
	var gpus, free float64
	for _, node := range get(h.client.Nodes(ctx)) {
		gpus, free = gpus+node.Resources[placement.GPU], free+node.Available[placement.GPU]
	}
	for _, group := range h.groups {
		bundles += float64(len(group.Bundles()))
	}
	row("the head holds", "%d groups of %.0f bundles, on %.1f%% of the GPUs", len(h.groups), bundles, 100*(1-free/gpus))
	return bundles
}

// places requires that every group is CREATED, and returns a digest of their nodes and devices.
func (h *holding) places() [sha256.Size]byte {
	groups, digest := get(h.client.Groups(ctx, client.GroupFilter{})), sha256.New()
	if len(groups) != len(h.groups) {
		log.Fatalf("the head has %d groups, and acknowledged %d", len(groups), len(h.groups))
	}
	for _, group := range groups {
		if group.State != client.GroupCreated {
			log.Fatalf("group %s is %s: %s", group.Name, group.State, group.Reason)
		}
		for _, bundle := range group.Bundles {
			fmt.Fprintln(digest, group.ID, bundle.Node, bundle.GPUs)
		}
	}
	return [sha256.Size]byte(digest.Sum(nil))
}

func (h *holding) restart() {
	h.head.kill()
	start := time.Now()
	h.head.run()
	get(h.groups[0].Info(ctx))
	answers := time.Since(start)
	h.fleets.awaitWelcome()
	back := time.Since(start)
	probe := get(h.client.Reserve(ctx, placement.Request{Strategy: placement.StrictSpread, Bundles: placement.Repeat(mostBundles, placement.Resources{placement.CPU: 1})}))
	row("after kill -9: it answers; has every node; reserves", "%.1f s; %.1f s; %.1f s", answers.Seconds(), back.Seconds(), time.Since(start).Seconds())
	must(probe.Release(ctx))
}

// repair kills a tenth of the nodes at once, and waits until every group that had a bundle there is whole again.
func (h *holding) repair() {
	lost := map[string]bool{}
	for _, name := range h.fleets[0].names {
		lost[name] = true
	}
	hit := slices.DeleteFunc(slices.Clone(h.groups), func(group *client.Group) bool { return !touches(group.Bundles(), lost) })
	took := timed(func() {
		h.fleets[0].kill()
		inParallel(callers, len(hit), func(i int) { awaitMove(hit[i], lost) })
	})
	row(fmt.Sprintf("%d nodes die at once; %d groups are whole after", len(lost), len(hit)), "%.1f s", took.Seconds())
}

func touches(bundles []client.BundleInfo, nodes map[string]bool) bool {
	return slices.ContainsFunc(bundles, func(bundle client.BundleInfo) bool { return nodes[bundle.Node] })
}

// awaitMove waits until a group is whole, and has left some nodes.
func awaitMove(group *client.Group, lost map[string]bool) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	for info, err := range group.Watch(ctx) {
		if must(err); info.State == client.GroupCreated && !touches(info.Bundles, lost) {
			return
		}
	}
	must(fmt.Errorf("group %s was removed", group.ID()))
}
