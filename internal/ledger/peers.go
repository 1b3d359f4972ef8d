package ledger

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/pb"
)

// Locate says where a worker's peer runs, or why it does not.
func (s *State) Locate(asker *pb.WorkerId, peer *pb.Peer) *pb.Sighting {
	group, err := s.liveGroup(asker.GetGroup())
	if err != nil {
		return ended("%v", err)
	}
	role, err := s.roleCalled(group, peer.GetRole(), asker.Role)
	if err != nil {
		return absent("%v", err)
	}
	// In the ledger each actor is an instance. To its peers, a spawn is one.
	instances, ranks, index := uint32(len(role.Instances)), role.Spec.InstanceSize, peer.Instance*role.Spec.InstanceSize+peer.Rank
	if role.Spec.Program.Actor != "" {
		instances, ranks = 1, instances
	}
	switch {
	case peer.Instance >= instances:
		return absent("the role's instances are numbered below %d", instances)
	case peer.Rank >= ranks:
		return absent("the role's ranks are numbered below %d", ranks)
	}
	return s.sight(group, role, index)
}

// peerRole is what peers call a role. A name tells apart the spawns of one kind.
func peerRole(spec *pb.RoleSpec) string { return cmp.Or(spec.PublicName, spec.Name) }

// roleCalled prefers the asker's own role, then the only live one, then the latest.
func (s *State) roleCalled(group *pb.Group, name, own string) (*pb.Role, error) {
	var latest *pb.Role
	var live []*pb.Role
	var others []string
	for _, role := range group.Roles {
		switch {
		case peerRole(role.Spec) != name:
			others = append(others, peerRole(role.Spec))
		case role.Spec.Id == own:
			return role, nil
		case role.Stopping || RoleEnded(role):
			latest = role
		default:
			live = append(live, role)
		}
	}
	switch {
	case len(live) == 1:
		return live[0], nil
	case len(live) > 1:
		return nil, fmt.Errorf("%d spawns in %s go by that name; spawn each with client.WithName, and give that as the role", len(live), s.Title(group))
	case latest != nil:
		return latest, nil
	}
	slices.Sort(others)
	return nil, fmt.Errorf("%s has only the roles %q", s.Title(group), slices.Compact(others))
}

// sight describes the worker at an index of its role.
func (s *State) sight(group *pb.Group, role *pb.Role, index uint32) *pb.Sighting {
	spec := role.Spec
	number, bundle := index/spec.InstanceSize, group.Bundles[spec.Bundles[index]]
	instance := role.Instances[number]
	var worker *pb.Worker
	if len(instance.Workers) > 0 {
		worker = instance.Workers[index%spec.InstanceSize]
	}
	running, actor := instance.State == pb.Instance_RUNNING, spec.Program.Actor != ""
	// The ledger leaves a worker on a dead node as it is until its bundle moves.
	onDeadNode := running && (bundle.Lost || bundle.Generation != worker.GetBundleGeneration())

	switch {
	case instance.State == pb.Instance_FAILED:
		return ended("it failed: %s", cmp.Or(instance.Eviction, instance.Failure.GetExit().GetCause()))
	case instance.State == pb.Instance_SUCCEEDED, running && worker.GetState() == pb.Worker_EXITED:
		return ended("it has finished")
	case Ended(instance), role.Stopping:
		return ended("it was stopped")
	case int(number) >= len(Kept(role)):
		return ended("its role was scaled down")
	case onDeadNode && actor && spec.MaxRestarts == 0:
		return ended("its node %s is dead", worker.GetNode())
	case onDeadNode:
		return waiting("its node %s is dead, and it has not started elsewhere yet", worker.GetNode())
	case running:
		return &pb.Sighting{State: &pb.Sighting_Place_{Place: &pb.Sighting_Place{
			Worker: &pb.WorkerId{Group: group.Id, Role: spec.Id, Index: index, Generation: instance.Generation},
			Node:   bundle.Node, NodeAddress: s.Nodes[bundle.Node].GetAddress(),
		}}}
	case role.Gated:
		return waiting("it starts after the roles %q", spec.After)
	case instance.State == pb.Instance_STOPPING:
		return waiting("it is stopping: %s", cmp.Or(instance.Eviction, instance.Failure.GetExit().GetCause()))
	case slices.ContainsFunc(BundlesOf(spec, int(number)), func(b uint32) bool { return !Held(group.Bundles[b]) }):
		return waiting("it waits for a place; the status of %s says why", s.Title(group))
	}
	return waiting("it has not started yet")
}

func absent(format string, args ...any) *pb.Sighting {
	return &pb.Sighting{State: &pb.Sighting_Absent{Absent: fmt.Sprintf(format, args...)}}
}

func ended(format string, args ...any) *pb.Sighting {
	return &pb.Sighting{State: &pb.Sighting_Ended{Ended: fmt.Sprintf(format, args...)}}
}

func waiting(format string, args ...any) *pb.Sighting {
	return &pb.Sighting{State: &pb.Sighting_Waiting{Waiting: fmt.Sprintf(format, args...)}}
}
