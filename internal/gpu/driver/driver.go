// Package driver finds a machine's NVIDIA GPUs through NVML, which is loaded at run time.
package driver

import (
	"errors"
	"fmt"

	"github.com/muster/muster/internal/gpu"
)

// ErrNoDriver reports that there is no NVIDIA driver to ask, or that this build
// cannot load one. Such a machine is a CPU node.
var ErrNoDriver = errors.New("no NVIDIA driver")

// Discover returns the usable GPUs in order of Index, within the node's own
// CUDA_VISIBLE_DEVICES, given as [os.LookupEnv] returns it.
//
// It can return devices and an error together. The error then names the GPUs that
// were left out (unreadable, or in MIG mode), or the entry of visible at which
// CUDA would stop reading.
func Discover(visible string, isSet bool) ([]gpu.Device, error) {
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
	gpu.Device
	fault error
}

func usable(cards []card, visible string, isSet bool) ([]gpu.Device, error) {
	var err error
	if isSet {
		cards, err = within(cards, visible)
	}
	var devices []gpu.Device
	for _, c := range cards {
		if c.fault != nil {
			err = errors.Join(err, fmt.Errorf("GPU %d is left out: %w", c.Index, c.fault))
		} else {
			devices = append(devices, c.Device)
		}
	}
	return devices, err
}
