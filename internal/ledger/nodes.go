package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/internal/pb"
)

// joinNode admits a new node, a restarted one, or one that returns after it was declared dead.
func (s *State) joinNode(node *pb.Node, now int64) error {
	if err := PlacementNode(node).Validate(); err != nil {
		return err
	}
	former := s.Nodes[node.Name]
	returning := former != nil && former.Generation == node.Generation
	if former.GetState() == pb.Node_ALIVE {
		if returning {
			return nil
		}
		s.bury(former, "restarted")
	}
	// Its bundles need not fit a node that has changed, so that counts as a restart.
	returning = returning && maps.Equal(former.Resources, node.Resources) && slices.Equal(PlacementNode(former).GPUs, PlacementNode(node).GPUs)
	if returning { // What it says of itself may date from its start.
		for i, gpu := range node.Gpus {
			gpu.Fault = cmp.Or(former.Gpus[i].Fault, gpu.Fault)
		}
	}
	if err := s.addCapacity(node); err != nil {
		return err
	}
	node.State, node.Cause = pb.Node_ALIVE, ""
	s.shareWiring(node)
	s.Nodes[node.Name] = node
	s.tellJoined(node, returning)
	s.deadNodes = slices.DeleteFunc(s.deadNodes, func(name string) bool { return name == node.Name })
	s.change.Room = true

	for _, id := range s.byNode.get(node.Name) {
		group := s.Groups[id]
		bundles := slices.Clone(group.Bundles)
		for i, bundle := range bundles {
			if bundle.Node != node.Name {
				continue
			}
			bundles[i] = unplaced(bundle) // A restart has ended the bundle's workers.
			if returning {
				bundles[i] = edited(bundle, func(b *pb.Bundle) { b.Lost = false })
			}
		}
		// The node is empty and as large as it was, so what it held before fits.
		if err := s.reserve(group, bundles); err != nil {
			return err
		}
		s.setBundles(group, bundles)
		s.settle(group)
	}
	s.evictFromFaults(node.Name, now)
	return nil
}

func (s *State) addCapacity(record *pb.Node) error {
	node := PlacementNode(record)
	node.Draining = s.Drains[node.Name] != nil
	return s.Capacity.AddNode(node)
}

func (s *State) buryNode(order *pb.Entry_BuryNode) error {
	node := s.Nodes[order.Name]
	if node.GetState() != pb.Node_ALIVE || node.Generation != order.Generation {
		return fmt.Errorf("node %q is %w", order.Name, ErrStale)
	}
	s.bury(node, order.Cause)
	return nil
}

func (s *State) bury(node *pb.Node, cause string) {
	s.Nodes[node.Name] = edited(node, func(n *pb.Node) { n.State, n.Cause = pb.Node_DEAD, cause })
	s.deadNodes = remember(s.deadNodes, node.Name, func(name string) {
		delete(s.Nodes, name)
		delete(s.Drains, name)
	})
	s.tellDied(node.Name, cause)
	s.Capacity.RemoveNode(node.Name)
	s.change.Room = true

	for _, id := range s.byNode.get(node.Name) {
		group := s.Groups[id]
		s.tellLost(group, node.Name)
		if group.State == pb.Group_PENDING { // Nothing runs in it yet, so it need not hold the rest.
			s.vacate(group)
			continue
		}
		bundles := slices.Clone(group.Bundles)
		for i, bundle := range bundles {
			if bundle.Node == node.Name {
				bundles[i] = edited(bundle, func(b *pb.Bundle) { b.Lost, b.Growth = true, 0 })
			}
		}
		group.State = pb.Group_RESCHEDULING
		s.setBundles(group, bundles)
		s.tellDegraded(group)
	}
}

// Reconcile compares the ledger with the bundles that a node says it has. It returns those that the node
// must give up, and the groups whose orders it needs: all there, but those at rest of which it lacks nothing.
func (s *State) Reconcile(node string, has []*pb.BundleId) (release []*pb.BundleId, groups []string) {
	kept := map[string]int{}
	for _, id := range has {
		if s.Holds(node, id) {
			kept[id.Group]++
		} else {
			release = append(release, id)
		}
	}
	for id := range s.byNode[node] {
		group := s.Groups[id]
		for _, bundle := range group.Bundles {
			if bundle.Node == node {
				kept[id]--
			}
		}
		if kept[id] != 0 || !AtRest(group) {
			groups = append(groups, id)
		}
	}
	return release, groups
}
