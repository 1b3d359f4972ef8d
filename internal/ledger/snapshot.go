package ledger

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

// piece is how many records are encoded at once. Protobuf reads pieces that follow each other as one message.
const piece = 256

// An Image is a state as it was at one moment. Taking one is far quicker than encoding it.
type Image struct{ all *pb.Snapshot }

// Image returns a copy that later entries leave alone.
func (s *State) Image() Image {
	all := &pb.Snapshot{
		Cluster: s.Cluster, Index: s.Index, Nodes: slices.Collect(maps.Values(s.Nodes)), Drains: slices.Collect(maps.Values(s.Drains)),
		DeadNodes: slices.Clone(s.deadNodes), RemovedGroups: slices.Clone(s.removedGroups), EndedJobs: slices.Clone(s.endedJobs),
		History: s.journal.record(),
	}
	for _, group := range s.Groups {
		all.Groups = append(all.Groups, frozen(group))
	}
	for _, job := range s.Jobs {
		all.Jobs = append(all.Jobs, proto.CloneOf(job))
	}
	return Image{all}
}

// Encode writes a snapshot. Equal states give equal bytes.
func (i Image) Encode(w io.Writer) error {
	all := i.all
	pieces := []*pb.Snapshot{{Format: Format, Cluster: all.Cluster, Index: all.Index}}
	for nodes := range slices.Chunk(sorted(all.Nodes, (*pb.Node).GetName), piece) {
		pieces = append(pieces, &pb.Snapshot{Nodes: nodes})
	}
	for groups := range slices.Chunk(sorted(all.Groups, (*pb.Group).GetId), piece) {
		pieces = append(pieces, &pb.Snapshot{Groups: groups})
	}
	pieces = append(pieces, &pb.Snapshot{
		Jobs: sorted(all.Jobs, (*pb.Job).GetId), Drains: sorted(all.Drains, (*pb.Drain).GetNode),
		DeadNodes: all.DeadNodes, RemovedGroups: all.RemovedGroups, EndedJobs: all.EndedJobs, History: all.History,
	})
	var data []byte
	for _, next := range pieces {
		var err error
		if data, err = (proto.MarshalOptions{Deterministic: true}).MarshalAppend(data[:0], next); err != nil {
			return err
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
	}
	return nil
}

// Snapshot encodes the state's Image.
func (s *State) Snapshot() ([]byte, error) {
	var data bytes.Buffer
	err := s.Image().Encode(&data)
	return data.Bytes(), err
}

// decode reads one record at a time, and has each share what it can before the next takes more memory.
func (s *State) decode(data []byte) (*pb.Snapshot, error) {
	snapshot := &pb.Snapshot{}
	for len(data) > 0 {
		_, _, size := protowire.ConsumeField(data)
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		nodes, groups := len(snapshot.Nodes), len(snapshot.Groups)
		if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(data[:size], snapshot); err != nil {
			return nil, err
		}
		for _, node := range snapshot.Nodes[nodes:] {
			s.shareWiring(node)
			s.Nodes[node.Name] = node
		}
		for _, group := range snapshot.Groups[groups:] {
			s.shareRequest(group.Request)
			s.shareBundles(group.Bundles)
			for i, name := range group.LogNodes {
				group.LogNodes[i] = s.nodeName(name)
			}
		}
		data = data[size:]
	}
	return snapshot, nil
}

// Restore decodes a snapshot, and checks its reservations against its nodes.
func Restore(data []byte) (*State, error) {
	if err := VetSnapshot(data); err != nil {
		return nil, fmt.Errorf("cannot read the snapshot: %w", err)
	}
	s := NewState()
	snapshot, err := s.decode(data)
	if err != nil {
		return nil, fmt.Errorf("the snapshot is damaged: %w", err)
	}
	if snapshot.Format < 1 || snapshot.Format > Format {
		return nil, fmt.Errorf("the snapshot is damaged: it has format %d", snapshot.Format)
	}
	s.Cluster, s.Index = snapshot.Cluster, snapshot.Index
	s.deadNodes, s.removedGroups, s.endedJobs = snapshot.DeadNodes, snapshot.RemovedGroups, snapshot.EndedJobs
	s.journal.restore(snapshot.History)
	for _, drain := range snapshot.Drains {
		s.Drains[drain.Node] = drain
	}
	for _, node := range snapshot.Nodes {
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
	if err := s.Capacity.ReserveAll(func(yield func(placement.Reservation) bool) {
		for _, group := range snapshot.Groups {
			if group.State != pb.Group_REMOVED && !yield(s.reservation(group, group.Bundles)) {
				return
			}
		}
	}); err != nil {
		return nil, fmt.Errorf("the snapshot is damaged: %w", err)
	}
	for _, group := range snapshot.Groups {
		s.Groups[group.Id] = group
		if group.State == pb.Group_REMOVED {
			continue
		}
		s.change = Change{}
		s.indexGroup(group)
		if AtRest(group) {
			s.confirmed[group.Id] = Generation(group)
		}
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

func sorted[R any](records []R, key func(R) string) []R {
	return slices.SortedFunc(slices.Values(records), func(a, b R) int { return cmp.Compare(key(a), key(b)) })
}
