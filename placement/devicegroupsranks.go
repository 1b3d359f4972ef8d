package placement

import (
	"cmp"
	"slices"
	"strings"

	"github.com/muster/muster/internal/spec/naming"
	"github.com/muster/muster/internal/spec/placefile"
	"github.com/muster/muster/internal/spec/yamlfile"
)

// A numbering gives numbers to the ranks of a block's groups, and finds what they contradict.
type numbering struct {
	groups []DeviceGroup
	ranks  [][]int        // Of each group; none for CPU processes.
	owners map[int]int    // The group of each rank.
	roles  map[string]int // The group of each worker.
	last   int            // The latest accelerator group, or -1.

	bundles, roleRanks int
	budget             placefile.Budget
}

func (d DeviceGroups) number() (*numbering, error) {
	if len(d.Groups) == 0 {
		return nil, yamlfile.Invalidf("device_groups has no groups; give one, as in train: {device: GPU, ranks: 4, workers: [trainer]}")
	} else if err := checkCPUsPerRank(d.CPUsPerRank); err != nil {
		return nil, err
	}
	n := &numbering{groups: d.Groups, ranks: make([][]int, len(d.Groups)), owners: map[int]int{}, roles: map[string]int{}, last: -1}
	for i, g := range d.Groups {
		err := cmp.Or(g.check(), n.checkAccelerator(g)) // A misspelt CPU would otherwise show as a clash of ranks.
		if err == nil {
			err = yamlfile.At(n.addRanks(i), "ranks")
		}
		if err == nil {
			err = cmp.Or(yamlfile.At(n.addWorkers(i), "workers"), n.budget.Spend(g.Count+len(g.Ranks), nil, g.Selector))
		}
		if err != nil {
			return nil, yamlfile.In("device group "+yamlfile.Quote(g.Name), err, g.Name)
		}
	}
	if len(n.owners) > 0 && d.ProcsPerNode < 1 {
		return nil, yamlfile.At(yamlfile.Invalidf("device_groups needs nproc_per_node, of at least 1: the number of ranks that share a machine"), "nproc_per_node")
	}
	return n, nil
}

func (g DeviceGroup) check() error {
	switch device := g.resource(); {
	case device == "" || device == Memory:
		return yamlfile.At(yamlfile.Invalidf("it needs a device: CPU, GPU or another accelerator, such as NPU"), "device")
	case device == CPU && len(g.Ranks) > 0:
		return yamlfile.At(yamlfile.Invalidf("CPU processes have no rank numbers, so ranks must be a count, such as %d", len(g.Ranks)), "ranks")
	case g.Count < 0 || (g.Count == 0) == (len(g.Ranks) == 0):
		return yamlfile.At(yamlfile.Invalidf("it needs ranks: either a count of at least 1, or a list"), "ranks")
	case len(g.Workers) == 0:
		return yamlfile.At(yamlfile.Invalidf("it needs workers: the roles that run on its ranks, as in workers: [trainer]"), "workers")
	}
	return cmp.Or(yamlfile.At(naming.CheckWord("device", g.resource()), "device"), checkCPUsPerRank(g.CPUsPerRank), yamlfile.At(g.Selector.Validate(), "label_selector"))
}

func checkCPUsPerRank(cpus float64) error {
	return yamlfile.At(checkAmount("cpus_per_rank", cpus), "cpus_per_rank")
}

func (n *numbering) addRanks(i int) error {
	g := n.groups[i]
	if g.Count+len(g.Ranks) > MaxBundles-n.bundles {
		return placefile.ErrTooManyRanks
	}
	if n.bundles += g.Count + len(g.Ranks); g.resource() == CPU {
		return nil
	}
	next := 0
	if n.last >= 0 {
		next = n.ranks[n.last][len(n.ranks[n.last])-1] + 1
	}
	n.ranks[i] = slices.Clone(g.Ranks)
	for offset := range g.Count {
		n.ranks[i] = append(n.ranks[i], next+offset)
	}
	for _, rank := range n.ranks[i] {
		switch owner, taken := n.owners[rank]; {
		case rank < 0 || rank > placefile.MaxRank:
			return yamlfile.Invalidf("it has rank %d; ranks are numbered from 0 to 1,000,000,000", rank)
		case taken && owner == i:
			return yamlfile.Invalidf("ranks lists %d twice", rank)
		case taken:
			hint := "roles that share ranks go in the workers of one group"
			if g.Count > 0 || n.groups[owner].Count > 0 {
				hint = "a count takes the ranks after the previous group's last, so the order of the groups matters"
			}
			return yamlfile.Invalidf("rank %d is in device group %s too; %s", rank, yamlfile.Quote(n.groups[owner].Name), hint)
		}
		n.owners[rank] = i
	}
	n.last = i
	return nil
}

func (n *numbering) checkAccelerator(g DeviceGroup) error {
	if device := g.resource(); device != CPU && n.last >= 0 && n.groups[n.last].resource() != device {
		other := n.groups[n.last]
		return yamlfile.At(yamlfile.Invalidf("its device is %s, but that of %s is %s; one block has one kind of accelerator", device, yamlfile.Quote(other.Name), other.resource()), "device")
	}
	return nil
}

func (n *numbering) addWorkers(i int) error {
	g := n.groups[i]
	for position, worker := range g.Workers {
		n.roleRanks += g.Count + len(g.Ranks)
		err := naming.CheckWord("worker's name", worker)
		switch owner, taken := n.roles[worker]; {
		case strings.Contains(worker, ","):
			err = yamlfile.Invalidf("the worker's name %s has a comma; write several as a list, as in [prm, orm]", yamlfile.Quote(worker))
		case taken && owner == i:
			err = yamlfile.Invalidf("workers lists %q twice", worker)
		case taken:
			err = yamlfile.Invalidf("the worker %q is in device group %s too; a role has one list of ranks, so keep one", worker, yamlfile.Quote(n.groups[owner].Name))
		case n.roleRanks > maxRanks:
			err = yamlfile.Invalidf("the workers have more than the limit of 1,048,576 ranks in all")
		}
		if err != nil {
			return yamlfile.At(err, position)
		}
		n.roles[worker] = i
	}
	return nil
}
