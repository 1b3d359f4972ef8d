package ledger

import (
	"fmt"
	"slices"

	"github.com/muster/muster/internal/pb"
)

// Preemption, a drain's deadline, a GPU's fault, a failed repair and shrinking all evict in one way:
//
//  1. An entry marks bundles as leaving. They keep their places, and nothing starts in them.
//  2. The group's actor stops the instances that touch them, and commits their ends.
//  3. The entry that ends the last of those instances also gives the bundles up.
//
// So a replacement never runs beside a worker that is still saving its state,
// and a new leader finds all that it needs in the ledger.

// Shrunk is why a removed bundle leaves.
const Shrunk = "its bundle was removed from the group"

func (s *State) preemptGroups(order *pb.Entry_PreemptGroups, now int64) error {
	if !s.IsWaiting(order.Id) || len(order.Victims) == 0 {
		return fmt.Errorf("the preemption for group %q is %w", order.Id, ErrStale)
	}
	claimant, seen := s.Groups[order.Id], map[string]bool{}
	for _, id := range order.Victims {
		victim := s.Groups[id]
		if !victim.GetRequest().GetPreemptible() || victim.Request.Priority >= claimant.Request.Priority ||
			!slices.ContainsFunc(victim.Bundles, Held) || victim.PreemptedBy != "" || seen[id] {
			return fmt.Errorf("the preemption of group %q is %w", id, ErrStale)
		}
		seen[id] = true
	}
	for _, id := range order.Victims {
		victim := s.Groups[id]
		victim.PreemptedBy = claimant.Id
		victim.Preemption = &pb.Preemption{By: s.Title(claimant), UnixNano: now, Count: victim.Preemption.GetCount() + 1}
		s.tell(victim, "preempted", warning, "was preempted by "+s.Title(claimant)+", and queues again")
		s.evictAll(victim, "preempted by "+s.Title(claimant))
	}
	return nil
}

// evictGroup ends a repair that has taken too long.
func (s *State) evictGroup(id string) error {
	if !s.IsWaiting(id) || !Repairing(s.Groups[id]) {
		return fmt.Errorf("the deadline of group %q is %w", id, ErrStale)
	}
	s.tell(s.Groups[id], "evicted", warning, "was not repaired in time, so it gives up its other bundles and queues again")
	s.evictAll(s.Groups[id], "its group was not repaired in time")
	return nil
}

// evictAll has a group leave all of its places, and then queue again with its age.
func (s *State) evictAll(group *pb.Group, cause string) {
	group.Requeueing = true
	s.mark(group, cause, func(int, *pb.Bundle) bool { return true })
}

// evict moves the chosen bundles of a group.
func (s *State) evict(group *pb.Group, cause string, chosen func(int, *pb.Bundle) bool) {
	s.tellEvicted(group, cause, chosen)
	if group.State == pb.Group_PENDING { // Nothing runs in it yet, so it need not hold the rest.
		s.vacate(group)
		return
	}
	s.mark(group, cause, chosen)
	s.tellDegraded(group)
}

func (s *State) mark(group *pb.Group, cause string, chosen func(int, *pb.Bundle) bool) {
	bundles := slices.Clone(group.Bundles)
	for i, bundle := range bundles {
		if bundle.Node != "" && bundle.Leaving == "" && chosen(i, bundle) {
			bundles[i] = edited(bundle, func(b *pb.Bundle) { b.Leaving, b.Growth = cause, 0 })
		}
	}
	if group.Revision = s.Index; group.State == pb.Group_CREATED {
		group.State = pb.Group_RESCHEDULING
	}
	s.setBundles(group, bundles)
	s.settle(group)
}

// settle gives up the leaving bundles whose instances have stopped. Those that leave
// for one cause go together, so that they are also placed together.
func (s *State) settle(group *pb.Group) {
	if !group.Requeueing && !slices.ContainsFunc(group.Bundles, func(bundle *pb.Bundle) bool { return bundle.Leaving != "" }) {
		return
	}
	busy := map[string]bool{}
	for _, role := range group.Roles {
		for i, instance := range role.Instances {
			if Active(instance) {
				for _, b := range BundlesOf(role.Spec, i) {
					busy[group.Bundles[b].Leaving] = true
				}
			}
		}
	}
	if group.Requeueing {
		if len(busy) == 0 {
			group.State = pb.Group_PENDING
			for _, role := range group.Roles { // They all start again, and so in their order.
				role.Gated = len(role.Spec.After) > 0 && !RoleEnded(role)
			}
			s.vacate(group)
		}
		return
	}
	bundles := slices.Clone(group.Bundles)
	for i, bundle := range bundles {
		if bundle.Leaving != "" && !busy[bundle.Leaving] {
			bundles[i] = unplaced(bundle)
		}
	}
	if !slices.Equal(bundles, group.Bundles) {
		s.giveUp(group, bundles)
	}
}

// giveUp is setBundles for bundles of which some have lost their places.
func (s *State) giveUp(group *pb.Group, bundles []*pb.Bundle) {
	var freed []int
	for i, old := range group.Bundles {
		if Held(old) && !Held(bundles[i]) {
			freed = append(freed, i)
		}
	}
	s.Capacity.ReleaseBundles(group.Id, freed)
	s.change.Room = s.change.Room || len(freed) > 0
	s.setBundles(group, bundles)
}

// departure says which worker an eviction waits for, or returns "".
func departure(group *pb.Group) string {
	for _, role := range group.Roles {
		for i, instance := range role.Instances {
			running := slices.IndexFunc(instance.Workers, Running)
			if running < 0 {
				continue
			}
			if i >= len(Kept(role)) {
				return fmt.Sprintf("instance %d of role %q is being removed, and waits for a worker on node %s to exit", i, role.Spec.Name, instance.Workers[running].Node)
			}
			for _, b := range BundlesOf(role.Spec, i) {
				if cause := group.Bundles[b].Leaving; cause != "" {
					return fmt.Sprintf("bundle %d is leaving (%s), and waits for a %q worker on node %s to exit", b, cause, role.Spec.Name, instance.Workers[running].Node)
				}
			}
		}
	}
	return ""
}
