package client

import (
	"context"
	"maps"
	"time"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/release"
	"github.com/muster/muster/placement"
)

// A NodeState says whether a node can be given work.
type NodeState string

// The states of a node.
const (
	NodeAlive NodeState = "ALIVE"
	// NodeDraining is a live node that is given nothing new.
	NodeDraining NodeState = "DRAINING"
	NodeDead     NodeState = "DEAD"
)

// NodeInfo describes a node. Its JSON form is what `muster nodes --json` prints.
type NodeInfo struct {
	Name  string    `json:"name"`
	State NodeState `json:"state"`
	// Cause says why a dead node was declared so.
	Cause   string `json:"cause,omitempty"`
	Address string `json:"address"`
	// Version is that of its Muster.
	Version   string              `json:"version"`
	Resources placement.Resources `json:"resources"`
	// Available has every resource of the node, with 0 for one that is used up.
	Available placement.Resources `json:"available"`
	Labels    map[string]string   `json:"labels"`
	GPUs      []GPUInfo           `json:"gpus"`
	// Wiring has a row for each of GPUs. It is zero if the node does not know how they are connected.
	Wiring placement.Wiring `json:"wiring,omitzero"`
	// NodeRank is the NODE_RANK of the node's environment, if it has one.
	NodeRank *int `json:"node_rank,omitempty"`
	// Drain is set from a drain until its resume, and so on a dead node too.
	Drain *DrainInfo `json:"drain,omitempty"`
}

// DrainInfo describes the drain of a node.
type DrainInfo struct {
	// Deadline is when the work that is left on the node is moved. If it is zero, that work runs to its end.
	Deadline time.Time `json:"deadline,omitzero"`
}

// GPUInfo describes one of a node's devices.
type GPUInfo struct {
	Index int    `json:"index"`
	UUID  string `json:"uuid"`
	Model string `json:"model"`
	// Memory is in bytes.
	Memory            uint64 `json:"memory"`
	ComputeCapability string `json:"compute_capability"`
	// Available is the share that is free, from 0 to 1.
	Available float64 `json:"available"`
	Simulated bool    `json:"simulated"`
	// Fault says why the device is out of service, if it is. None of it is then available.
	Fault string `json:"fault,omitempty"`
}

// Nodes returns the live nodes and the recently dead, by name.
func (c *Client) Nodes(ctx context.Context) ([]NodeInfo, error) {
	list, err := ask(ctx, c, pb.HeadClient.ListNodes, &pb.Empty{})
	if err != nil {
		return nil, err
	}
	return each(list.Nodes, describeNode), nil
}

func describeNode(status *pb.NodeStatus) NodeInfo {
	node := status.Node
	info := NodeInfo{
		Name: node.Name, State: NodeState(node.State.String()), Cause: node.Cause, Address: node.Address, Version: release.Stamp(node.Release).Version(),
		Resources: placement.Resources{}, Available: placement.Resources{}, Labels: map[string]string{},
		GPUs: each(node.Gpus, func(gpu *pb.Gpu) GPUInfo {
			return GPUInfo{
				Index: int(gpu.Index), UUID: gpu.Uuid, Model: gpu.Model, Memory: gpu.Memory,
				ComputeCapability: gpu.ComputeCapability, Available: status.AvailableGpus[gpu.Index], Simulated: gpu.Simulated, Fault: gpu.Fault,
			}
		}),
	}
	placed := ledger.PlacementNode(node)
	info.Wiring, info.NodeRank = placed.Wiring, placed.NodeRank
	if drain := status.Drain; drain != nil {
		if info.Drain = new(DrainInfo); drain.DeadlineUnixNano != 0 {
			info.Drain.Deadline = time.Unix(0, drain.DeadlineUnixNano)
		}
		if info.State == NodeAlive {
			info.State = NodeDraining
		}
	}
	maps.Copy(info.Labels, node.Labels)
	for name, amount := range node.Resources {
		info.Resources[name], info.Available[name] = amount, status.Available[name]
	}
	return info
}

// each converts a list. The result is never nil, so that it is a list in JSON too.
func each[From, To any](from []From, convert func(From) To) []To {
	to := make([]To, len(from))
	for i, value := range from {
		to[i] = convert(value)
	}
	return to
}
