// Package driver finds a machine's NVIDIA GPUs and watches their health, through
// NVML, which is loaded at run time. It reads the RDMA NICs from sysfs.
package driver

import (
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/machine/gpu"
)

// ErrNoDriver reports that there is no NVIDIA driver to ask, or that this build
// cannot load one. Such a machine is a CPU node.
var ErrNoDriver = errors.New("no NVIDIA driver")

// Config says where to look.
type Config struct {
	// Visible is the node's own CUDA_VISIBLE_DEVICES, or nil if that is not set.
	Visible *string
	// Sysfs is where sysfs is mounted.
	Sysfs string
	// Log hears of what the watch sees that is no fault.
	Log *zap.Logger
}

// Discover describes the visible GPUs, the faulty ones too. NVML stays loaded
// until the machine's Watch has returned, which may be called once.
//
// It can return a machine and an error together. The error then names the GPUs that
// this process may not open, or the entry of Visible at which CUDA would stop reading.
func Discover(config Config) (gpu.Machine, error) {
	if config.Visible != nil && *config.Visible == "" {
		return gpu.Machine{}, nil
	}
	return discoverInstalled(config)
}

// card is an installed GPU.
type card struct {
	gpu.Device
	// address is on the PCI bus, as sysfs spells it. It is empty if it cannot be read.
	address string
	// forbidden marks a GPU of another user or container. It still takes up its index.
	forbidden bool
}

// offered returns those of a machine's cards that the node lists.
func offered(cards []card, visible *string) (list []card, err error) {
	if visible != nil {
		cards, err = within(cards, *visible)
	}
	for _, c := range cards {
		if c.forbidden {
			err = errors.Join(err, fmt.Errorf("GPU %d is left out: %s", c.Index, c.Fault))
		} else {
			list = append(list, c)
		}
	}
	return list, err
}
