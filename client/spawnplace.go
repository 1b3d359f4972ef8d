package client

import (
	"cmp"
	"slices"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/spec/yamlfile"
	"github.com/muster/muster/placement"
)

// InRole starts an actor on each rank of a role that the group's request names,
// such as one of the workers of a device group.
func InRole(name string) SpawnOption {
	return func(o *spawnOptions) {
		o.choose = func(status *pb.GroupStatus) ([]int, error) {
			var names []string
			for _, role := range status.Group.Request.Roles {
				if names = append(names, role.Name); role.Name == name {
					return ledger.Numbers[int](role.Bundles), nil
				}
			}
			if len(names) == 0 {
				return nil, invalidf("%s was reserved with no roles; use InBundles", title(status))
			}
			return nil, invalidf("%s has no role %s; %s", title(status), yamlfile.Quote(name), yamlfile.Suggest(name, names, "roles"))
		}
	}
}

// InAnyBundle starts n actors in the bundles that have the fewest, going round
// again if there are too few. Spawns that overlap in time may choose the same ones.
func InAnyBundle(n int) SpawnOption {
	return func(o *spawnOptions) {
		o.choose = func(status *pb.GroupStatus) ([]int, error) {
			if n < 1 || n > placement.MaxBundles {
				return nil, invalidf("InAnyBundle starts from 1 to 65,536 actors, not %d", n)
			}
			emptiest, chosen := emptiestFirst(status.Group), make([]int, n)
			for rank := range chosen {
				chosen[rank] = emptiest[rank%len(emptiest)]
			}
			return chosen, nil
		}
	}
}

// emptiestFirst orders a group's bundles by their live actors. It leaves out those with no place, unless none has one.
func emptiestFirst(group *pb.Group) []int {
	load := make([]int, len(group.Bundles))
	for _, role := range group.Roles {
		for i, instance := range role.Instances {
			if !ledger.Ended(instance) {
				for _, bundle := range ledger.BundlesOf(role.Spec, i) {
					load[bundle]++
				}
			}
		}
	}
	var order []int
	someHeld := slices.ContainsFunc(group.Bundles, func(bundle *pb.Bundle) bool { return ledger.Held(bundle) && !bundle.Removed })
	for i, bundle := range group.Bundles {
		if !bundle.Removed && (ledger.Held(bundle) || !someHeld) {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(load[a], load[b]) })
	return order
}
