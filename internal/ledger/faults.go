package ledger

import (
	"fmt"
	"slices"

	"github.com/muster/muster/internal/pb"
)

// faultShadow is how many nanoseconds before the report of a GPU's fault a crash on that GPU is put down to it.
const faultShadow = 30e9

// NewFaults returns the GPUs of a node that order would take out of service.
func (s *State) NewFaults(order *pb.Entry_RetireGpus) (indices []uint32) {
	node := s.Nodes[order.Node]
	if node.GetState() != pb.Node_ALIVE || node.Generation != order.Generation {
		return nil
	}
	for _, gpu := range node.Gpus {
		if gpu.Fault == "" && order.Gpus[gpu.Index] != "" {
			indices = append(indices, gpu.Index)
		}
	}
	return indices
}

// retireGPUs takes GPUs out of service, until their node restarts.
func (s *State) retireGPUs(order *pb.Entry_RetireGpus, now int64) error {
	indices := s.NewFaults(order)
	if len(indices) == 0 {
		return fmt.Errorf("the faults of node %q are %w", order.Node, ErrStale)
	}
	s.Nodes[order.Node] = edited(s.Nodes[order.Node], func(node *pb.Node) {
		for _, gpu := range node.Gpus {
			if slices.Contains(indices, gpu.Index) {
				gpu.Fault = order.Gpus[gpu.Index]
				s.tellOfNode(node.Name, "gpu_failed", grave, outOfService(node, gpu))
				s.Capacity.RetireGPU(node.Name, int(gpu.Index))
			}
		}
	})
	s.change.Room = true
	s.evictFromFaults(order.Node, now)
	return nil
}

// faultIn returns a faulty GPU that a group's bundle would have in a place, or nil.
func (s *State) faultIn(group *pb.Group, index int, place *pb.Bundle) *pb.Gpu {
	for _, gpu := range s.Nodes[place.Node].GetGpus() {
		if gpu.Fault != "" && slices.Contains(place.Gpus, gpu.Index) && Accelerator(group, index) == "" {
			return gpu
		}
	}
	return nil
}

// evictFromFaults moves the bundles that are on a node's faulty GPUs.
func (s *State) evictFromFaults(node string, now int64) {
	for _, group := range s.Holders(node) {
		for i := range group.Bundles {
			bundle := group.Bundles[i] // Each eviction replaces the list.
			if bundle.Node != node || bundle.Leaving != "" {
				continue
			}
			if gpu := s.faultIn(group, i, bundle); gpu != nil {
				cause := fmt.Sprintf("GPU %d of node %s failed: %s", gpu.Index, node, gpu.Fault)
				struck := func(i int, b *pb.Bundle) bool { return b.Node == node && s.faultIn(group, i, b) == gpu }
				pardon(group, struck, cause, now)
				s.evict(group, cause, struck)
			}
		}
	}
}

// pardon gives back the restart that instances in the struck bundles spent just before the fault was known.
func pardon(group *pb.Group, struck func(int, *pb.Bundle) bool, cause string, now int64) {
	for _, role := range group.Roles {
		for i, instance := range role.Instances {
			exit := instance.Failure.GetExit()
			// One that is stopping has spent nothing on that failure yet, and now will not.
			if exit == nil || exit.Lost || now-exit.UnixNano > faultShadow || instance.Restarts == 0 ||
				Ended(instance) || instance.State == pb.Instance_STOPPING {
				continue
			}
			if slices.ContainsFunc(BundlesOf(role.Spec, i), func(b uint32) bool { return struck(int(b), group.Bundles[b]) }) {
				role.Instances[i] = edited(instance, func(next *pb.Instance) { next.Restarts, next.Failure, next.Eviction = next.Restarts-1, nil, cause })
			}
		}
	}
}
