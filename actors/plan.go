package actors

import (
	"slices"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

// planFor finds places for the bundles that a group lacks and needs, or says why it
// cannot. A job under repair takes what whole instances fit, if it can run on those.
func planFor(capacity *placement.Ledger, group *pb.Group) ([]*pb.Bundle, *placement.Wait) {
	bundles, wait := planSome(capacity, group, ledger.Needed(group))
	if wait == nil || group.Job != group.Id || group.State != pb.Group_RESCHEDULING {
		return bundles, wait
	}
	wanted := make([]bool, len(group.Bundles))
	for _, role := range group.Roles {
		for i, instance := range role.Instances {
			g := gang{group: group, role: role, index: i}
			if ledger.Ended(instance) || g.placed() {
				continue
			}
			more := slices.Clone(wanted)
			for _, b := range g.bundles() {
				more[b] = true
			}
			larger, tooLarge := planSome(capacity, group, more)
			if tooLarge != nil {
				break // The role's other instances have the same shape.
			}
			wanted, bundles = more, larger
		}
	}
	if bundles == nil || !viable(&pb.Group{Roles: group.Roles, Bundles: bundles}) {
		return nil, wait
	}
	return bundles, nil
}

// planSome plans the wanted bundles around those that are held. The others come back with no place.
func planSome(capacity *placement.Ledger, group *pb.Group, wanted []bool) ([]*pb.Bundle, *placement.Wait) {
	request := &pb.Request{Strategy: group.Request.Strategy}
	var indices []int
	var kept []*pb.Bundle
	for i, bundle := range group.Bundles {
		if wanted[i] || ledger.Held(bundle) {
			indices, kept, request.Bundles = append(indices, i), append(kept, bundle), append(request.Bundles, group.Request.Bundles[i])
		}
	}
	slots, wait := capacity.Plan(ledger.PlacementRequest(request), ledger.Slots(kept))
	if wait != nil {
		if len(indices) < len(group.Bundles) {
			wait.Reason = "counting only the bundles that are still in use, " + wait.Reason
		}
		return nil, wait
	}
	all := make([]placement.Slot, len(group.Bundles))
	for i, slot := range slots {
		all[indices[i]] = slot
	}
	return ledger.Bundles(all), nil
}
