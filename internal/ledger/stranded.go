package ledger

import (
	"fmt"
	"slices"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

// Stranded returns the bundles, ascending, that tie a lost one to a domain while nothing runs in their run. A job that
// has its minimum never queues again whole, so these must be given up before that instance can move to another node or rack.
func Stranded(group *pb.Group) (stranded []int) {
	if !Repairing(group) || len(group.Request.Topology) == 0 {
		return nil
	}
	needed, busy := Needed(group), make([]bool, len(group.Bundles))
	for _, role := range group.Roles {
		for i, instance := range role.Instances {
			for _, b := range BundlesOf(role.Spec, i) {
				busy[b] = busy[b] || Active(instance)
			}
		}
	}
	for _, d := range placementDomains(group.Request.Topology) {
		if d.Preferred {
			continue
		}
		for from, to := range d.Runs(len(group.Bundles)) {
			var held []int
			lacking := false
			for i, bundle := range group.Bundles[from:to] {
				if lacking = lacking || needed[from+i] && !Held(bundle); Held(bundle) && bundle.Leaving == "" {
					held = append(held, from+i)
				}
			}
			if lacking && !slices.ContainsFunc(held, func(b int) bool { return busy[b] }) {
				stranded = append(stranded, held...)
			}
		}
	}
	slices.Sort(stranded)
	return slices.Compact(stranded)
}

// abandonTied gives up the lost bundles that must stay together with one of those that have
// just moved, which are ascending. Else a node that returns would bring them back in another domain.
func abandonTied(group *pb.Group, bundles []*pb.Bundle, moved []int) {
	if !slices.ContainsFunc(bundles, (*pb.Bundle).GetLost) {
		return
	}
	domains := placementDomains(group.Request.Topology)
	if group.Request.Strategy == string(placement.StrictPack) {
		domains = append(domains, placement.Domain{Level: placement.NodeLevel})
	}
	for _, d := range domains {
		for from, to := range d.Runs(len(bundles)) {
			if first, _ := slices.BinarySearch(moved, from); d.Preferred || first == len(moved) || moved[first] >= to {
				continue
			}
			for i := from; i < to; i++ {
				if bundles[i].Lost && bundles[i].Leaving == "" {
					bundles[i] = unplaced(bundles[i])
				}
			}
		}
	}
}

func (s *State) releaseStranded(id string) error {
	var stranded []int
	if s.IsWaiting(id) {
		stranded = Stranded(s.Groups[id])
	}
	if len(stranded) == 0 {
		return fmt.Errorf("the deadline of group %q is %w", id, ErrStale)
	}
	s.evict(s.Groups[id], "its run was not repaired in time", func(i int, _ *pb.Bundle) bool {
		_, listed := slices.BinarySearch(stranded, i)
		return listed
	})
	return nil
}
