package ledger

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/pb"
)

// FindNode returns a live or recently dead node.
func (s *State) FindNode(name string) (*pb.Node, error) {
	if node := s.Nodes[name]; node != nil {
		return node, nil
	}
	return nil, fmt.Errorf("node %q %w; `muster nodes` shows the nodes", name, ErrNotFound)
}

// Holders returns the groups that hold a bundle on a node, oldest first.
func (s *State) Holders(node string) (groups []*pb.Group) {
	for _, id := range s.byNode.get(node) {
		if slices.ContainsFunc(s.Groups[id].Bundles, func(bundle *pb.Bundle) bool { return bundle.Node == node && Held(bundle) }) {
			groups = append(groups, s.Groups[id])
		}
	}
	slices.SortFunc(groups, func(a, b *pb.Group) int { return cmp.Compare(a.Age, b.Age) })
	return groups
}

// Overdue returns the groups that have yet to be told to leave a node whose deadline has passed by now.
func (s *State) Overdue(node string, now int64) []*pb.Group {
	if deadline := s.Drains[node].GetDeadlineUnixNano(); deadline == 0 || now < deadline {
		return nil
	}
	return slices.DeleteFunc(s.Holders(node), func(group *pb.Group) bool {
		return !slices.ContainsFunc(group.Bundles, func(bundle *pb.Bundle) bool { return bundle.Node == node && bundle.Leaving == "" })
	})
}

// drainNode takes a dead node too, which then gets no work when it is back.
// Without a deadline it keeps an earlier one, so that a second command can just watch.
func (s *State) drainNode(drain *pb.Drain, now int64) error {
	if _, err := s.FindNode(drain.Node); err != nil || s.Drains[drain.Node] != nil && drain.DeadlineUnixNano == 0 {
		return err
	}
	s.Drains[drain.Node] = drain
	s.tellDrain(drain, now)
	s.Capacity.SetDraining(drain.Node, true)
	s.change.Room = true
	return nil
}

// resumeNode leaves alone the bundles that have begun to leave.
func (s *State) resumeNode(name string) error {
	if _, err := s.FindNode(name); err != nil || s.Drains[name] == nil {
		return err
	}
	delete(s.Drains, name)
	s.tellOfNode(name, "resumed", info, "takes work again")
	s.Capacity.SetDraining(name, false)
	s.change.Room = true
	return nil
}

func (s *State) clearNode(name string, now int64) error {
	groups := s.Overdue(name, now)
	if len(groups) == 0 {
		return fmt.Errorf("the deadline of node %q is %w", name, ErrStale)
	}
	for _, group := range groups {
		s.evict(group, "node "+name+" was drained", func(_ int, bundle *pb.Bundle) bool { return bundle.Node == name })
	}
	return nil
}
