// Package gpu describes GPUs, and makes simulated ones for machines that have none.
// Package driver finds the real ones; it is apart, so that only the node needs cgo.
package gpu

import (
	"context"
	"fmt"

	"github.com/muster/muster/placement"
)

// Device is one whole GPU.
type Device struct {
	// Index is the device's place among all of the machine's GPUs in PCI order:
	// its CUDA ordinal under CUDA_DEVICE_ORDER=PCI_BUS_ID with no
	// CUDA_VISIBLE_DEVICES.
	Index        int
	UUID, Model  string
	Memory       uint64 // In bytes.
	Major, Minor int    // The compute capability.
	Simulated    bool
	// Fault says why the device is out of service, if it is.
	Fault string
}

// A Machine is the GPUs of a node.
type Machine struct {
	// GPUs is in order of Index, and Wiring is zero or has a row for each.
	GPUs   []Device
	Wiring placement.Wiring
	// Watch is nil if no GPU can fail.
	Watch Watch
	// Examine, unless it is nil, returns at once why a GPU is unfit for work, or "". It knows nothing once Watch has returned.
	Examine func(index int) string
	// Read, unless it is nil, asks the driver what a GPU is doing. That may hang, so use a [Sampler].
	Read func(index int) Reading
}

// A Watch calls fail for each GPU that develops a fault, with its Index, until ctx ends.
type Watch func(ctx context.Context, fail func(index int, cause string))

// Simulate returns n simulated GPUs. Their UUIDs are the same at each start of the
// node, and cannot be taken for those of real ones.
func Simulate(node string, n int) []Device {
	var devices []Device
	for i := range n {
		devices = append(devices, Device{
			Index:     i,
			UUID:      fmt.Sprintf("SIMULATED-%s-%d", node, i),
			Model:     "Simulated GPU",
			Memory:    80 << 30,
			Simulated: true,
		})
	}
	return devices
}
