package ledger

import (
	"slices"

	"github.com/muster/muster/internal/pb"
)

// Held reports whether a bundle has a place on a live node. One that is leaving still has.
func Held(bundle *pb.Bundle) bool { return bundle.Node != "" && !bundle.Lost }

// Hole reports whether a bundle has been removed from its group, and has left its place.
func Hole(bundle *pb.Bundle) bool { return bundle.Removed && bundle.Node == "" }

// awaited reports whether a bundle is growth that has no place yet.
func awaited(bundle *pb.Bundle) bool { return bundle.Growth != 0 && bundle.Node == "" }

// moving reports whether a bundle is leaving its place, and will need another.
func moving(bundle *pb.Bundle) bool { return bundle.Leaving != "" && !bundle.Removed }

// Needed reports for each bundle whether the group should have a place for it now. It should not for a
// hole, a bundle that is leaving, or one whose instances have all ended. Growth comes only after the
// first placement and any repair, and one request at a time, so that it holds up nothing else.
func Needed(group *pb.Group) []bool {
	needed := inUse(group)
	turn, whole := uint64(0), group.State != pb.Group_PENDING
	for i, bundle := range group.Bundles {
		switch {
		case bundle.Removed || group.Requeueing:
			needed[i] = false
		case bundle.Leaving != "":
			needed[i], whole = false, false
		case !needed[i] || Held(bundle):
		case !awaited(bundle):
			whole = false
		case turn == 0 || bundle.Growth < turn:
			turn = bundle.Growth
		}
	}
	for i, bundle := range group.Bundles {
		if awaited(bundle) && (!whole || bundle.Growth != turn) {
			needed[i] = false
		}
	}
	return needed
}

// inUse is false for the bundles of a job in which no instance will run again.
func inUse(group *pb.Group) []bool {
	if group.Job != group.Id || !slices.ContainsFunc(group.Roles, func(role *pb.Role) bool { return !RoleEnded(role) }) {
		return slices.Repeat([]bool{true}, len(group.Request.Bundles))
	}
	used := make([]bool, len(group.Request.Bundles))
	for _, role := range group.Roles {
		for i, instance := range Kept(role) {
			for _, b := range BundlesOf(role.Spec, i) {
				used[b] = used[b] || !Ended(instance)
			}
		}
	}
	return used
}

// lacking returns the first bundle that a group needs and does not hold, or nil.
// Either all such bundles are growth of one age, or none is growth.
func lacking(group *pb.Group) *pb.Bundle {
	for i, needed := range Needed(group) {
		if needed && !Held(group.Bundles[i]) {
			return group.Bundles[i]
		}
	}
	return nil
}

// Whole reports whether a group has a lasting place for all that it needs, growth aside.
func Whole(group *pb.Group) bool {
	bundle := lacking(group)
	return (bundle == nil || awaited(bundle)) && !group.Requeueing && !slices.ContainsFunc(group.Bundles, moving)
}

// Repairing reports whether a group waits for bundles that it has lost or had to leave, rather than for its first place or to grow.
func Repairing(group *pb.Group) bool {
	if group.State != pb.Group_RESCHEDULING {
		return false
	}
	bundle := lacking(group)
	return bundle != nil && !awaited(bundle)
}

// Growing reports whether a live group has asked for bundles that are not yet placed and confirmed.
func Growing(group *pb.Group) bool {
	if group.State == pb.Group_REMOVED || !slices.ContainsFunc(group.Bundles, func(bundle *pb.Bundle) bool { return bundle.Growth != 0 }) {
		return false
	}
	for i, used := range inUse(group) {
		if bundle := group.Bundles[i]; bundle.Growth != 0 && (used || !awaited(bundle)) {
			return true
		}
	}
	return false
}

// Unconfirmed reports whether a group has yet to be CREATED, or has grown since.
func Unconfirmed(group *pb.Group) bool {
	return group.State == pb.Group_PENDING || group.State == pb.Group_RESCHEDULING ||
		slices.ContainsFunc(group.Bundles, func(bundle *pb.Bundle) bool { return bundle.Growth != 0 && !awaited(bundle) })
}

// QueueAge returns the log index by which a waiting group is ordered. Growth is as old as the request for it.
// What a job's worker asks for is as old as the job, since a younger gang may be waiting for that job to end.
func (s *State) QueueAge(group *pb.Group) uint64 {
	if job := s.Groups[group.Job]; job != nil && job != group && job.State != pb.Group_REMOVED {
		return job.Age
	}
	if Growing(group) {
		if bundle := lacking(group); bundle != nil && awaited(bundle) {
			return bundle.Growth
		}
	}
	return group.Age
}

// AtRest reports whether a group only holds its bundles: their nodes have confirmed them, and nothing runs in them.
func AtRest(group *pb.Group) bool {
	return group.State == pb.Group_CREATED && len(group.Roles) == 0 && !Growing(group)
}

// Placed reports whether all of an instance's bundles are on live nodes, to stay.
func Placed(group *pb.Group, role *pb.Role, instance int) bool {
	return !slices.ContainsFunc(BundlesOf(role.Spec, instance), func(b uint32) bool { return !Held(group.Bundles[b]) || group.Bundles[b].Leaving != "" })
}

// Counts reports whether an instance counts towards its role's minimum: it has finished, or has its place.
func Counts(group *pb.Group, role *pb.Role, instance int) bool {
	return role.Instances[instance].State == pb.Instance_SUCCEEDED || !Ended(role.Instances[instance]) && Placed(group, role, instance)
}

func wholeInstances(group *pb.Group, role *pb.Role) (whole int) {
	for i := range Kept(role) {
		if Counts(group, role, i) {
			whole++
		}
	}
	return whole
}

// Viable reports whether each role of a job has its minimum of instances.
func Viable(group *pb.Group) bool {
	return !slices.ContainsFunc(group.Roles, func(role *pb.Role) bool { return wholeInstances(group, role) < int(role.Spec.MinInstances) })
}
