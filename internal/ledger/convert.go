package ledger

import (
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

// RequestRecord returns a valid request as the ledger stores it.
func RequestRecord(request placement.Request) *pb.Request {
	record := &pb.Request{Name: request.Name, Strategy: string(request.Strategy), Bundles: make([]*pb.Request_Bundle, len(request.Bundles))}
	for i, resources := range request.Bundles {
		record.Bundles[i] = &pb.Request_Bundle{Resources: resources}
		if i < len(request.Selectors) {
			record.Bundles[i].Selector = request.Selectors[i]
		}
	}
	return record
}

// PlacementRequest undoes RequestRecord.
func PlacementRequest(record *pb.Request) placement.Request {
	bundles := record.GetBundles()
	request := placement.Request{Name: record.GetName(), Strategy: placement.Strategy(record.GetStrategy()), Bundles: make([]placement.Resources, len(bundles))}
	for i, bundle := range bundles {
		request.Bundles[i] = bundle.Resources
		if len(bundle.Selector) > 0 {
			if request.Selectors == nil {
				request.Selectors = make([]placement.Selector, len(bundles))
			}
			request.Selectors[i] = bundle.Selector
		}
	}
	return request
}

// PlacementNode returns what the solver needs to know of a node.
func PlacementNode(record *pb.Node) placement.Node {
	node := placement.Node{Name: record.GetName(), Resources: record.GetResources(), Labels: record.GetLabels()}
	for _, gpu := range record.GetGpus() {
		node.GPUs = append(node.GPUs, int(gpu.Index))
	}
	return node
}

// Slots returns where bundles are held. A lost one is nowhere.
func Slots(bundles []*pb.Bundle) []placement.Slot {
	slots := make([]placement.Slot, len(bundles))
	for i, bundle := range bundles {
		if Held(bundle) {
			slots[i] = placement.Slot{Node: bundle.Node, GPUs: Numbers[int](bundle.Gpus)}
		}
	}
	return slots
}

// Bundles undoes Slots.
func Bundles(slots []placement.Slot) []*pb.Bundle {
	bundles := make([]*pb.Bundle, len(slots))
	for i, slot := range slots {
		bundles[i] = &pb.Bundle{Node: slot.Node, Gpus: Numbers[uint32](slot.GPUs)}
	}
	return bundles
}

// Numbers converts indices between Go's type for them and protobuf's. The result is never nil.
func Numbers[To, From int | uint32](numbers []From) []To {
	converted := make([]To, len(numbers))
	for i, n := range numbers {
		converted[i] = To(n)
	}
	return converted
}

// Preview returns the status that a valid request would have on capacity. It reserves nothing.
func Preview(capacity *placement.Ledger, request placement.Request) *pb.GroupStatus {
	group := &pb.Group{Request: RequestRecord(request), State: pb.Group_CREATED}
	slots, wait := capacity.Plan(request, nil)
	if wait != nil {
		group.State, group.Bundles = pb.Group_PENDING, nowhere(group)
		return &pb.GroupStatus{Group: group, Reason: wait.Reason, Infeasible: wait.Infeasible}
	}
	group.Bundles = Bundles(slots)
	return &pb.GroupStatus{Group: group}
}
