// Package overview sums up a leader's ledger for the dashboard. However many groups there
// are, it holds the ledger only to note them, and lists a bounded number.
package overview

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

// maxShares bounds the owners that are named on one GPU, which ten thousand may share.
const maxShares = 8

// Take returns the present overview.
func Take(l *ledger.Ledger) *pb.Overview {
	var groups census
	var records map[string]*pb.Node
	var drains map[string]*pb.Drain
	l.View(func(s *ledger.State) {
		records, drains = maps.Clone(s.Nodes), maps.Clone(s.Drains)
		for _, record := range s.Groups {
			groups.count(s, record)
		}
	})
	overview := &pb.Overview{Waiting: uint32(len(groups.waiting)), Placed: uint32(len(groups.placed))}
	queue := foremost(groups.waiting, maxWaiting)
	chosen := slices.Concat(queue, foremost(groups.placed, maxPlaced), foremost(groups.ended, maxEnded))
	statuses := make([]*pb.GroupStatus, len(chosen))
	l.View(func(s *ledger.State) {
		for i, g := range chosen {
			if record := s.Groups[g.id]; record != nil {
				statuses[i] = l.Status(s, record)
			}
		}
	})
	listed := map[string]bool{}
	for i, status := range statuses {
		if status == nil {
			continue
		}
		owner := describeOwner(status)
		if i < len(queue) {
			owner.Place = uint32(i + 1)
		}
		overview.Owners, listed[owner.Id] = append(overview.Owners, owner), true
	}

	nodes := make(map[string]*pb.Overview_Node, len(records))
	for name, record := range records {
		nodes[name] = describeNode(record, drains[name] != nil)
	}
	for _, list := range [][]group{groups.placed, groups.waiting} {
		for _, g := range list {
			for i, bundle := range g.bundles {
				if node := nodes[bundle.Node]; node != nil && ledger.Held(bundle) {
					occupy(node, bundle, g.request.Bundles[i].Resources, g.id, listed[g.id])
				}
			}
		}
	}
	overview.Nodes = slices.SortedFunc(maps.Values(nodes), func(a, b *pb.Overview_Node) int { return cmp.Compare(a.Name, b.Name) })
	return overview
}

func describeNode(record *pb.Node, draining bool) *pb.Overview_Node {
	node := &pb.Overview_Node{Name: record.Name, State: record.State.String(), Cause: record.Cause, Address: record.Address, Cpus: record.Resources[placement.CPU]}
	if draining && record.State == pb.Node_ALIVE {
		node.State = "DRAINING"
	}
	for _, gpu := range record.Gpus {
		node.Model, node.Simulated = cmp.Or(node.Model, gpu.Model), gpu.Simulated
		node.Gpus = append(node.Gpus, &pb.Overview_Gpu{Index: gpu.Index, Memory: gpu.Memory, Fault: gpu.Fault})
	}
	return node
}

// occupy adds a bundle to its node. The bundles of one owner come one after another.
func occupy(node *pb.Overview_Node, bundle *pb.Bundle, resources placement.Resources, owner string, listed bool) {
	node.CpusHeld += resources[placement.CPU]
	if last := len(node.Owners) - 1; listed && (last < 0 || node.Owners[last] != owner) {
		node.Owners = append(node.Owners, owner)
	}
	for _, gpu := range node.Gpus {
		// Of a bundle with another kind of accelerator, the indices are not those of GPUs.
		amount := min(1, resources[placement.GPU])
		if amount == 0 || !slices.Contains(bundle.Gpus, gpu.Index) {
			continue
		}
		holder := func(id string) int {
			return slices.IndexFunc(gpu.Shares, func(share *pb.Overview_Share) bool { return share.Owner == id })
		}
		id := owner
		if !listed || holder(owner) < 0 && len(gpu.Shares) >= maxShares {
			id = ""
		}
		if holder(id) < 0 {
			gpu.Shares = append(gpu.Shares, &pb.Overview_Share{Owner: id})
		}
		gpu.Shares[holder(id)].Amount += amount
	}
}
