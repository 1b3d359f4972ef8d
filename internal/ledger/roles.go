package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/spec/naming"
	"github.com/muster/muster/placement"
)

// Ended reports whether an instance will never run again.
func Ended(instance *pb.Instance) bool {
	switch instance.State {
	case pb.Instance_SUCCEEDED, pb.Instance_FAILED, pb.Instance_STOPPED:
		return true
	default:
		return false
	}
}

// RoleEnded reports whether all of a role's instances have ended.
func RoleEnded(role *pb.Role) bool {
	return !slices.ContainsFunc(role.Instances, func(instance *pb.Instance) bool { return !Ended(instance) })
}

// Ready reports whether an instance runs, with each of its workers ready or done.
func Ready(instance *pb.Instance) bool {
	return instance.State == pb.Instance_RUNNING &&
		!slices.ContainsFunc(instance.Workers, func(worker *pb.Worker) bool { return worker.State == pb.Worker_STARTING })
}

// Running reports whether a worker has neither exited nor been lost.
func Running(worker *pb.Worker) bool {
	return worker.State == pb.Worker_STARTING || worker.State == pb.Worker_READY
}

// Active reports whether an instance may have processes.
func Active(instance *pb.Instance) bool {
	return instance.State == pb.Instance_RUNNING || instance.State == pb.Instance_STOPPING
}

// Kept returns a role's instances without the last ones, which are being removed.
func Kept(role *pb.Role) []*pb.Instance {
	return role.GetInstances()[:len(role.GetInstances())-int(role.GetRetiring())]
}

// RoleOf returns the role of a group that has this id, or nil.
func RoleOf(group *pb.Group, id string) *pb.Role {
	for _, role := range group.GetRoles() {
		if role.Spec.Id == id {
			return role
		}
	}
	return nil
}

// RolesOf is RoleOf for a caller that looks up many. A group may have as many roles as workers.
func RolesOf(group *pb.Group) map[string]*pb.Role {
	roles := make(map[string]*pb.Role, len(group.GetRoles()))
	for _, role := range group.GetRoles() {
		roles[role.Spec.Id] = role
	}
	return roles
}

// BundlesOf returns the bundle of each worker of an instance.
func BundlesOf(spec *pb.RoleSpec, instance int) []uint32 {
	size := int(spec.InstanceSize)
	return spec.Bundles[instance*size:][:size]
}

// FindRole returns the live actors with a public name, which lives in their group's namespace.
func (s *State) FindRole(namespace, name string) (*pb.Entry_RoleRef, error) {
	if ref := s.roleNames[scope(namespace, name)]; ref != nil {
		return ref, nil
	}
	return nil, fmt.Errorf("actors named %q %w%s", name, ErrNotFound, scope(namespace, name).within())
}

// Runs reports whether a worker's process is running on a live node, as far as the ledger knows.
func (s *State) Runs(id *pb.WorkerId) bool {
	group := s.Groups[id.Group]
	role := RoleOf(group, id.Role)
	if role == nil || int(id.Index) >= len(role.Spec.Bundles) || !Held(group.Bundles[role.Spec.Bundles[id.Index]]) {
		return false
	}
	instance := role.Instances[id.Index/role.Spec.InstanceSize]
	if instance.Generation != id.Generation || len(instance.Workers) == 0 {
		return false
	}
	return Running(instance.Workers[id.Index%role.Spec.InstanceSize])
}

// Ships reports whether a live group needs the binary or folder with this hash.
func (s *State) Ships(hash string) bool { return slices.Contains(s.Shipped(), hash) }

// Shipped returns the hashes of the files that a role may still need, sorted.
func (s *State) Shipped() []string {
	hashes := map[string]bool{}
	for _, group := range s.Groups {
		for _, role := range group.Roles {
			if program := role.Spec.Program; (program.Binary != "" || program.Folder != "") && !RoleEnded(role) {
				hashes[program.Binary], hashes[program.Folder] = true, true
			}
		}
	}
	delete(hashes, "")
	return slices.Sorted(maps.Keys(hashes))
}

func (s *State) addRole(order *pb.Entry_AddRole) error {
	group, err := s.liveGroup(order.Group)
	if err != nil || RoleOf(group, order.Spec.GetId()) != nil {
		return err
	}
	if s.Jobs[group.Id] != nil {
		return fmt.Errorf("%w: the bundles of %s are for its roles; reserve a group to spawn actors in", placement.ErrInvalid, s.Title(group))
	}
	if err := checkRole(order.Spec, len(group.Bundles)); err != nil {
		return err
	}
	for _, b := range order.Spec.Bundles {
		if group.Bundles[b].Removed {
			return fmt.Errorf("%w: bundle %d was removed from %s", placement.ErrInvalid, b, s.Title(group))
		}
	}
	if name := order.Spec.PublicName; s.roleNames[scope(group.Request.Namespace, name)] != nil {
		return fmt.Errorf("the actor name %q %w: stop those actors, or choose another name", name, ErrExists)
	}
	workers, ended := len(order.Spec.Bundles), 0
	for _, role := range group.Roles {
		if RoleEnded(role) {
			ended++
		} else {
			workers += len(role.Spec.Bundles)
		}
	}
	if workers > maxWorkers {
		return fmt.Errorf("%w: a group has at most %d workers", ErrFull, maxWorkers)
	}
	if ended >= roleHistory {
		oldest := slices.IndexFunc(group.Roles, RoleEnded)
		group.Roles = slices.Delete(group.Roles, oldest, oldest+1)
	}
	s.newRole(group, order.Spec)
	return nil
}

// checkRole holds a role to what the actors rely on. The client checks what users can get wrong.
func checkRole(spec *pb.RoleSpec, bundles int) error {
	if err := cmp.Or(naming.Check(spec.GetId()), naming.Check(spec.GetName())); err != nil {
		return err
	}
	if spec.PublicName != "" {
		if err := naming.Check(spec.PublicName); err != nil {
			return err
		}
	}
	workers := len(spec.Bundles)
	switch {
	case len(spec.Program.GetArgs()) == 0:
		return fmt.Errorf("%w: role %q has no command", placement.ErrInvalid, spec.Name)
	case workers == 0 || workers > maxWorkers || spec.InstanceSize == 0 || workers%int(spec.InstanceSize) != 0:
		return fmt.Errorf("%w: role %q has %d workers in instances of %d", placement.ErrInvalid, spec.Name, workers, spec.InstanceSize)
	case int(slices.Max(spec.Bundles)) >= bundles:
		return fmt.Errorf("%w: there is no bundle %d in a group of %d", placement.ErrInvalid, slices.Max(spec.Bundles), bundles)
	}
	return nil
}

func (s *State) newRole(group *pb.Group, spec *pb.RoleSpec) {
	role := &pb.Role{
		Spec:      spec,
		Gated:     len(spec.After) > 0,
		Instances: slices.Repeat([]*pb.Instance{{State: pb.Instance_WAITING}}, len(spec.Bundles)/int(spec.InstanceSize)),
	}
	group.Roles = append(group.Roles, role)
	s.indexRole(group, role)
	s.touch(group.Id)
}

func (s *State) editRole(ref *pb.Entry_RoleRef, edit func(*pb.Role)) error {
	group, err := s.liveGroup(ref.Group)
	if err != nil {
		return err
	}
	role := RoleOf(group, ref.Role)
	if role == nil {
		return fmt.Errorf("role %q %w in %s", ref.Role, ErrNotFound, s.Title(group))
	}
	edit(role)
	s.touch(group.Id)
	return nil
}

func (s *State) setInstances(order *pb.Entry_SetInstances) error {
	group, err := s.liveGroup(order.Group)
	if err != nil {
		return err
	}
	if order.Revision != group.Revision {
		return fmt.Errorf("the steps of the instances of %s are %w", s.Title(group), ErrStale)
	}
	all, roles := RolesOf(group), map[string]*pb.Role{}
	for _, update := range order.Updates {
		role := all[update.Role]
		if int(update.Index) >= len(role.GetInstances()) || Ended(role.Instances[update.Index]) {
			return fmt.Errorf("instance %d of role %q is %w", update.Index, update.Role, ErrStale)
		}
		// Once stored, such an instance would crash each head that read it.
		if n := len(update.Instance.GetWorkers()); update.Instance == nil || n != 0 && n != int(role.Spec.InstanceSize) {
			return fmt.Errorf("%w: instance %d of role %q is missing, or has the wrong number of workers", placement.ErrInvalid, update.Index, update.Role)
		}
		roles[update.Role] = role
	}
	s.tellSteps(group, roles, order.Updates)
	ended, failed := false, false
	for _, update := range order.Updates {
		roles[update.Role].Instances[update.Index] = update.Instance
		ended, failed = ended || Ended(update.Instance), failed || update.Instance.State == pb.Instance_FAILED
	}
	if failed {
		s.tellDegraded(group)
	}
	for _, role := range roles {
		s.indexRole(group, role)
	}
	if ended && s.Jobs[group.Id] != nil && slices.ContainsFunc(group.Bundles, func(b *pb.Bundle) bool { return !Held(b) }) {
		s.setBundles(group, group.Bundles) // What it waits for may have changed.
	}
	s.retire(group)
	s.settle(group)
	s.touch(group.Id)
	return nil
}

// indexRole lets a role have its public name for as long as it has not ended.
func (s *State) indexRole(group *pb.Group, role *pb.Role) {
	name := scope(group.Request.Namespace, role.Spec.PublicName)
	switch holder := s.roleNames[name]; {
	case name.name == "":
	case !RoleEnded(role):
		s.roleNames[name] = &pb.Entry_RoleRef{Group: group.Id, Role: role.Spec.Id}
	case holder.GetGroup() == group.Id && holder.GetRole() == role.Spec.Id:
		delete(s.roleNames, name)
	}
}
