package placement

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/muster/muster/internal/spec/accelerator"
	"github.com/muster/muster/internal/spec/naming"
	"github.com/muster/muster/internal/spec/yamlfile"
	"github.com/muster/muster/internal/wording"
)

const maxDevices = 4096

// The labels that nodes give themselves.
const (
	// NodeLabel holds the node's name. Every node has it, whether or not its Labels do.
	NodeLabel = "muster/node"
	// GPUModelLabel holds the model of the node's GPUs.
	GPUModelLabel = "muster/gpu-model"
)

// A Node is a machine that bundles can be placed on.
type Node struct {
	Name string
	// Resources is all that the node has. Its GPUs are whole.
	Resources Resources
	// Available is what is free, for a node where work that the ledger does not
	// know of holds the rest. A resource that it leaves out is all free.
	Available Resources
	Labels    map[string]string
	// GPUs holds the index of each device. The default is 0, 1, 2 and so on.
	GPUs []int
	// AvailableGPUs gives the free share of devices by index, and overrides the
	// GPU amount of Available. A device that it leaves out is all free. If it is
	// empty, the devices in use are taken to be those of the lowest indices.
	AvailableGPUs map[int]float64
	// FaultyGPUs holds the indices of the devices that are out of service.
	FaultyGPUs []int
	// Simulated says that its GPUs are not real, so that a plan can label them. The solver does not care.
	Simulated bool
	// Wiring says how the GPUs are connected. Without it, all are equally near.
	Wiring Wiring
	// NodeRank is the NODE_RANK of the node's environment, if it has one.
	NodeRank *int
	// Draining keeps new bundles off the node.
	Draining bool
}

// Validate checks that the node is well formed. The error matches ErrInvalid.
func (n Node) Validate() error {
	if err := naming.CheckWord("node name", n.Name); err != nil {
		return yamlfile.At(err, "name")
	}
	subject := fmt.Sprintf("node %q", n.Name)
	if err := n.checkResources(); err != nil {
		return yamlfile.In(subject, err, "resources")
	}
	if err := n.checkAvailable(); err != nil {
		return yamlfile.In(subject+": available", err, "available")
	}
	if err := n.checkDevices(); err != nil {
		return yamlfile.In(subject, err, "gpus")
	}
	if _, err := n.Wiring.parse(int(n.Resources[GPU])); err != nil {
		return yamlfile.In(subject+": wiring", err, "wiring")
	}
	return yamlfile.In(subject, n.checkLabels(), "labels")
}

func (n Node) checkResources() error {
	if err := n.Resources.checkAmounts(); err != nil {
		return err
	}
	for _, kind := range accelerator.Names {
		if count := n.Resources[kind]; count != math.Trunc(count) || count > maxDevices {
			return yamlfile.At(yamlfile.Invalidf("%s is %v; a node has a whole number of %[1]ss, up to %[3]d", kind, count, maxDevices), kind)
		}
	}
	return nil
}

func (n Node) checkAvailable() error {
	if err := n.Available.checkAmounts(); err != nil {
		return err
	}
	for _, resource := range resourceNames(n.Available) {
		if free, total := n.Available[resource], n.Resources[resource]; toAmount(resource, free) > toAmount(resource, total) {
			return yamlfile.At(yamlfile.Invalidf("%s is %s, but the node has only %s", resource, figure(resource, free), figure(resource, total)), resource)
		}
	}
	return nil
}

func (n Node) checkDevices() error {
	if count := int(n.Resources[GPU]); len(n.GPUs) != 0 && len(n.GPUs) != count {
		return yamlfile.Invalidf("it has %s, but lists %s", wording.Count(count, "GPU"), wording.Count(len(n.GPUs), "device"))
	}
	indices := n.deviceIndices()
	for i, index := range indices {
		if index < 0 {
			return yamlfile.Invalidf("the GPU index %d is negative", index)
		}
		if i > 0 && index == indices[i-1] {
			return yamlfile.Invalidf("GPU %d is listed twice", index)
		}
	}
	for _, index := range n.FaultyGPUs {
		if _, found := slices.BinarySearch(indices, index); !found {
			return yamlfile.Invalidf("GPU %d has a fault, but is not one of the node's devices", index)
		}
	}
	for _, index := range slices.Sorted(maps.Keys(n.AvailableGPUs)) {
		if _, found := slices.BinarySearch(indices, index); !found {
			return yamlfile.Invalidf("GPU %d has a free share, but is not one of the node's devices", index)
		}
		if share := n.AvailableGPUs[index]; math.IsNaN(share) || share < 0 || share > 1 {
			return yamlfile.At(yamlfile.Invalidf("the free share of GPU %d is %v; it must be from 0 to 1", index, share), slices.Index(indices, index))
		}
	}
	return nil
}

func (n Node) checkLabels() error {
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		if err := naming.CheckWord("label key", key); err != nil {
			return yamlfile.At(err, key)
		}
		if err := naming.CheckText("label value", n.Labels[key]); err != nil {
			return yamlfile.At(err, key)
		}
	}
	if name, given := n.Labels[NodeLabel]; given && name != n.Name {
		return yamlfile.At(yamlfile.Invalidf("the label %s is %s, but it always holds the node's name; remove it", NodeLabel, yamlfile.Quote(name)), NodeLabel)
	}
	return nil
}

// deviceIndices returns the index of each device, ascending.
func (n Node) deviceIndices() []int {
	if len(n.GPUs) > 0 {
		return slices.Sorted(slices.Values(n.GPUs))
	}
	return upTo(int(n.Resources[GPU]))
}
