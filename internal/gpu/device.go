// Package gpu finds a machine's NVIDIA GPUs through NVML, which is loaded at run
// time, and makes simulated ones for machines that have none.
package gpu

import (
	"errors"
	"fmt"
)

// ErrNoDriver reports that there is no NVIDIA driver to ask, or that this build
// cannot load one. Such a machine is a CPU node.
var ErrNoDriver = errors.New("no NVIDIA driver")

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
}

// Discover returns the usable GPUs in order of Index, within the node's own
// CUDA_VISIBLE_DEVICES, given as [os.LookupEnv] returns it.
//
// It can return devices and an error together. The error then names the GPUs that
// were left out (unreadable, or in MIG mode), or the entry of visible at which
// CUDA would stop reading.
func Discover(visible string, isSet bool) ([]Device, error) {
	if isSet && visible == "" {
		return nil, nil
	}
	cards, err := installed()
	if err != nil {
		return nil, err
	}
	return usable(cards, visible, isSet)
}

// card is an installed GPU. One with a fault still takes up its index.
type card struct {
	Device
	fault error
}

func usable(cards []card, visible string, isSet bool) ([]Device, error) {
	var err error
	if isSet {
		cards, err = within(cards, visible)
	}
	var devices []Device
	for _, c := range cards {
		if c.fault != nil {
			err = errors.Join(err, fmt.Errorf("GPU %d is left out: %w", c.Index, c.fault))
		} else {
			devices = append(devices, c.Device)
		}
	}
	return devices, err
}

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
