package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb"
)

// Snapshot encodes the state. Equal states give equal bytes.
func (s *State) Snapshot() ([]byte, error) {
	return proto.MarshalOptions{Deterministic: true}.Marshal(&pb.Snapshot{
		Format: Format, Cluster: s.Cluster, Index: s.Index,
		Nodes: byKey(s.Nodes), Groups: byKey(s.Groups), Jobs: byKey(s.Jobs), Drains: byKey(s.Drains),
		DeadNodes: s.deadNodes, RemovedGroups: s.removedGroups, EndedJobs: s.endedJobs,
	})
}

// Restore decodes a snapshot, and checks its reservations against its nodes.
func Restore(data []byte) (*State, error) {
	var snapshot pb.Snapshot
	if err := proto.Unmarshal(data, &snapshot); err != nil {
		return nil, fmt.Errorf("the snapshot is damaged: %w", err)
	}
	if snapshot.Format != Format {
		return nil, fmt.Errorf("the snapshot has format %d, and this release reads format %d", snapshot.Format, Format)
	}
	s := NewState()
	s.Cluster, s.Index = snapshot.Cluster, snapshot.Index
	s.deadNodes, s.removedGroups, s.endedJobs = snapshot.DeadNodes, snapshot.RemovedGroups, snapshot.EndedJobs
	for _, drain := range snapshot.Drains {
		s.Drains[drain.Node] = drain
	}
	for _, node := range snapshot.Nodes {
		s.Nodes[node.Name] = node
		if node.State != pb.Node_ALIVE {
			continue
		}
		if err := s.addCapacity(node); err != nil {
			return nil, fmt.Errorf("the snapshot is damaged: %w", err)
		}
	}
	for _, job := range snapshot.Jobs {
		s.Jobs[job.Id] = job
	}
	// The capacity remembers the order of reservations, by which it chooses whom to preempt.
	slices.SortStableFunc(snapshot.Groups, func(a, b *pb.Group) int { return cmp.Compare(Generation(a), Generation(b)) })
	for _, group := range snapshot.Groups {
		s.Groups[group.Id] = group
		if group.State == pb.Group_REMOVED {
			continue
		}
		if err := s.reserve(group, group.Bundles); err != nil {
			return nil, fmt.Errorf("the snapshot is damaged: %w", err)
		}
		s.change = Change{}
		s.indexGroup(group)
		if job := s.Jobs[group.Id]; job != nil {
			s.jobNames[s.jobName(job)] = job.Id
		}
		s.setBundles(group, group.Bundles)
		for _, role := range group.Roles {
			s.indexRole(group, role)
		}
	}
	return s, nil
}

// Rebase makes a restored state the start of a new history, which must not repeat the numbers of
// the one that was lost. The log goes on after index, and so does each instance's generation,
// which cannot have outrun the log: each start takes an entry.
func (s *State) Rebase(index uint64) {
	s.Index = index
	for _, group := range s.Groups {
		for _, role := range group.Roles {
			role.RetiredGeneration = max(role.RetiredGeneration, index)
			for _, instance := range role.Instances {
				instance.GenerationFloor = index
			}
		}
	}
}

func byKey[V any](m map[string]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}
