package ledger

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

// scaleJob sets the number of instances of some roles. It is always the last
// instances that come and go, so the others keep their numbers and their processes.
func (s *State) scaleJob(order *pb.Entry_ScaleJob) error {
	job, err := s.FindJob(order.Job)
	if err != nil {
		return err
	}
	group := s.Groups[job.Id]
	switch {
	case ResizeOf(group, order.Id) != nil:
		return nil
	case job.Outcome != pb.Job_UNDECIDED:
		return fmt.Errorf("%s is stopping or has ended, and its group is %w", s.Title(group), ErrRemoved)
	case len(group.Request.Roles) > 0:
		return fmt.Errorf("%w: %s is placed by device_groups, which fix its ranks; change the file, and submit it again", placement.ErrInvalid, s.Title(group))
	}
	if err := CheckID(order.Id); err != nil {
		return err
	}
	if err := s.checkScale(group, order.Instances); err != nil {
		return err
	}

	next := proto.CloneOf(group) // So that a refusal for the last role undoes the others.
	for _, role := range next.Roles {
		if count, named := order.Instances[role.Spec.Id]; named {
			if err := scaleRole(next, role, int(count)); err != nil {
				return err
			}
		}
	}
	if err := PlacementRequest(next.Request).Validate(); err != nil {
		return fmt.Errorf("%s cannot be scaled so: %w", s.Title(group), err)
	}
	before, added := inUse(group), s.newBundle(group)
	for i, used := range inUse(next) {
		if bundle := next.Bundles[i]; used && (bundle.Removed || !before[i] && !Held(bundle)) {
			next.Bundles[i] = added
		}
	}
	s.noteResize(group, order.Id)
	group.Request, group.Roles, group.Revision = next.Request, next.Roles, s.Index
	s.setBundles(group, next.Bundles)
	followMinimums(group)
	s.retire(group)
	s.tellScaled(group, order.Instances)
	return nil
}

func (s *State) checkScale(group *pb.Group, counts map[string]uint32) error {
	var names []string
	workers := 0
	for _, role := range group.Roles {
		names = append(names, role.Spec.Id)
		workers += max(len(role.Instances), int(counts[role.Spec.Id])) * int(role.Spec.InstanceSize)
	}
	roles := RolesOf(group)
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		role, count := roles[name], int(counts[name])
		if role == nil {
			return fmt.Errorf("%w: %s has no role %q, only %s", placement.ErrInvalid, s.Title(group), name, strings.Join(names, ", "))
		}
		failed := 0
		for _, instance := range role.Instances[:min(count, len(role.Instances))] {
			if instance.State == pb.Instance_FAILED {
				failed++
			}
		}
		switch least := int(role.Spec.MinInstances); {
		case count == 0:
			return fmt.Errorf("%w: role %q needs at least one instance; to end the job, use `muster job stop`", placement.ErrInvalid, name)
		case RoleEnded(role):
			return fmt.Errorf("%w: role %q has finished", placement.ErrInvalid, name)
		case !needsAll(role) && count < least:
			return fmt.Errorf("%w: role %q cannot have fewer instances than its min_instances, %d", placement.ErrInvalid, name, least)
		case !needsAll(role) && count-failed < least:
			return fmt.Errorf("%w: %d of the first %d instances of role %q have failed, which would leave fewer than its min_instances, %d",
				placement.ErrInvalid, failed, count, name, least)
		}
	}
	if workers > maxWorkers {
		return fmt.Errorf("%w: that makes too many workers; the limit is %d for a job", placement.ErrInvalid, maxWorkers)
	}
	return nil
}

// needsAll reports whether a role has the default for min_instances.
func needsAll(role *pb.Role) bool {
	return role.NeedsAll || !role.Spec.MinGiven && int(role.Spec.MinInstances) == len(role.Instances)
}

// scaleRole edits a copy of a group. The bundles that it adds are holes.
func scaleRole(group *pb.Group, role *pb.Role, count int) error {
	role.NeedsAll, role.Retiring = needsAll(role), uint32(max(0, len(role.Instances)-count))
	if count <= len(role.Instances) {
		return nil
	}
	workers := count * int(role.Spec.InstanceSize)
	bundles, err := bundlesFor(group, role, workers)
	if err != nil {
		return fmt.Errorf("%w: role %q cannot grow: %w", placement.ErrInvalid, role.Spec.Name, err)
	}
	role.Spec.Bundles, role.Spare = bundles[:workers:workers], bundles[workers:]
	for len(role.Instances) < count {
		role.Instances = append(role.Instances, &pb.Instance{State: pb.Instance_WAITING, Generation: role.RetiredGeneration})
	}
	return nil
}

// followMinimums keeps "all" to the instances that have had a place, so that
// growth which waits never makes a job look as if it were in need of repair.
func followMinimums(group *pb.Group) {
	for _, role := range group.Roles {
		if !role.NeedsAll {
			continue
		}
		var count uint32
		for i := range Kept(role) {
			if !slices.ContainsFunc(BundlesOf(role.Spec, i), func(b uint32) bool { return awaited(group.Bundles[b]) }) {
				count++
			}
		}
		role.Spec = edited(role.Spec, func(spec *pb.RoleSpec) { spec.MinInstances = count })
	}
}

// retire drops the instances that are being removed once they have stopped, and gives up the bundles that no role is left in.
func (s *State) retire(group *pb.Group) {
	dropped := false
	for _, role := range group.Roles {
		kept := len(Kept(role))
		if role.Retiring == 0 || slices.ContainsFunc(role.Instances[kept:], Active) {
			continue
		}
		for _, instance := range role.Instances[kept:] {
			role.RetiredGeneration = max(role.RetiredGeneration, instance.Generation)
		}
		workers := kept * int(role.Spec.InstanceSize)
		role.Spare = slices.Concat(role.Spec.Bundles[workers:], role.Spare)
		role.Spec = edited(role.Spec, func(spec *pb.RoleSpec) { spec.Bundles = spec.Bundles[:workers] })
		role.Instances, role.Retiring, dropped = slices.Clone(role.Instances[:kept]), 0, true
	}
	if !dropped {
		return
	}
	bundles := slices.Repeat([]*pb.Bundle{{Removed: true}}, len(group.Bundles))
	for _, role := range group.Roles {
		for _, b := range role.Spec.Bundles {
			bundles[b] = group.Bundles[b]
		}
	}
	group.Revision = s.Index
	s.giveUp(group, bundles)
}
