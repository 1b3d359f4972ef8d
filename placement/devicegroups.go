package placement

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/internal/spec/yamlfile"
)

// defaultCPUsPerRank fits 8 GPU ranks and 8 CPU processes on a node of 4 CPUs.
const defaultCPUsPerRank = 0.25

// DeviceGroups is ms-swift's device_groups block: which roles run on which ranks.
type DeviceGroups struct {
	// ProcsPerNode is nproc_per_node. Rank r belongs to the logical node r / ProcsPerNode,
	// whose ranks share a machine. Groups of CPU processes do not need it.
	ProcsPerNode int
	// CPUsPerRank is for the groups that do not set their own. The default is 0.25.
	CPUsPerRank float64
	Groups      []DeviceGroup
}

// A DeviceGroup is a list of ranks, and the roles that share them.
type DeviceGroup struct {
	Name string
	// Device is CPU or an accelerator, in any case. One block has one kind of accelerator.
	Device string
	// Count asks for so many ranks after the last one of the previous accelerator group,
	// or for so many CPU processes. Those are spread over the nodes, and have no numbers.
	Count int
	// Ranks lists an accelerator's ranks, in place of Count.
	Ranks []int
	// Workers names the roles. Each runs on all of the group's ranks, in their order.
	Workers []string
	// CPUsPerRank is reserved with each rank.
	CPUsPerRank float64
	// Selector limits the ranks to some nodes.
	Selector Selector
}

// Request returns the one reservation that the block stands for, with a Role for each worker. It
// has a bundle for each accelerator rank, in ascending order, and then one for each CPU process.
// The error matches ErrInvalid.
func (d DeviceGroups) Request(strategy Strategy) (Request, error) {
	numbered, err := d.number()
	if err != nil {
		return Request{}, err
	}
	r := Request{Strategy: cmp.Or(strategy, Pack)}
	selects := slices.ContainsFunc(d.Groups, func(g DeviceGroup) bool { return len(g.Selector) > 0 })
	addBundle := func(g DeviceGroup) int {
		r.Bundles = append(r.Bundles, d.bundle(g))
		if selects {
			r.Selectors = append(r.Selectors, maps.Clone(g.Selector))
		}
		return len(r.Bundles) - 1
	}
	ascending := slices.Sorted(maps.Keys(numbered.owners))
	for _, rank := range ascending {
		addBundle(d.Groups[numbered.owners[rank]])
	}
	r.Topology = logicalNodes(ascending, d.ProcsPerNode)
	if len(r.Topology) > 0 && strategy == StrictSpread {
		return Request{}, yamlfile.Invalidf("the ranks of a logical node share a machine, which STRICT_SPREAD forbids; use SPREAD, or nproc_per_node: 1")
	}

	for i, g := range d.Groups {
		var bundles, nodeRanks []int
		for _, rank := range numbered.ranks[i] {
			bundle, _ := slices.BinarySearch(ascending, rank)
			bundles, nodeRanks = append(bundles, bundle), append(nodeRanks, rank/d.ProcsPerNode)
		}
		if g.resource() == CPU {
			for range g.Count {
				bundles = append(bundles, addBundle(g))
			}
			if !strategy.strict() { // A strict one already says where every bundle goes.
				r.Apart = append(r.Apart, bundles)
			}
		}
		for _, worker := range g.Workers {
			r.Roles = append(r.Roles, Role{Name: worker, Bundles: slices.Clone(bundles), NodeRanks: slices.Clone(nodeRanks)})
		}
	}
	return r, strategy.validate()
}

func (d DeviceGroups) bundle(g DeviceGroup) Resources {
	bundle := Resources{g.resource(): 1}
	bundle[CPU] = cmp.Or(g.CPUsPerRank, d.CPUsPerRank, defaultCPUsPerRank)
	return bundle
}

// resource returns the device as nodes name it. One that Muster does not know is in upper case, as in ms-swift.
func (g DeviceGroup) resource() string {
	return properName(strings.ToUpper(strings.TrimSpace(g.Device)))
}

// logicalNodes returns the domains that keep each logical node's ranks on one machine.
func logicalNodes(ascending []int, perNode int) (domains []Domain) {
	for from, to := 0, 0; from < len(ascending); from = to {
		for to < len(ascending) && ascending[to]/perNode == ascending[from]/perNode {
			to++
		}
		if last := len(domains) - 1; last >= 0 && domains[last].To == from && domains[last].Every == to-from {
			domains[last].To = to
		} else if to-from > 1 {
			domains = append(domains, Domain{Level: NodeLevel, Every: to - from, From: from, To: to})
		}
	}
	return domains
}
