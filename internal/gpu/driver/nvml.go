//go:build linux && cgo

package driver

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// loading guards the package variables that go-nvml sets as it loads the library.
var loading sync.Mutex

func installed() ([]card, error) {
	loading.Lock()
	defer loading.Unlock()
	return survey(nvml.New())
}

// survey returns every GPU that the driver knows, in order of Index.
func survey(lib nvml.Interface) ([]card, error) {
	// After a failed Init any other call ends the process, Shutdown included.
	if ret := lib.Init(); ret != nvml.SUCCESS {
		return nil, initError(ret)
	}
	defer func() { _ = lib.Shutdown() }()

	count, ret := lib.DeviceGetCount()
	if ret != nvml.SUCCESS {
		return nil, failure("count the GPUs", ret)
	}

	// NVML does not promise PCI order, so the cards are sorted. One whose address
	// cannot be read stays in NVML's place for it, and the others sort around it.
	type located struct {
		card
		address []uint32
	}
	cards := make([]card, count)
	var places []int
	var found []located
	for i := range cards {
		handle, ret := lib.DeviceGetHandleByIndex(i)
		if ret != nvml.SUCCESS {
			cards[i].fault = failure("open it", ret)
			continue
		}
		cards[i] = describe(handle)
		if pci, ret := handle.GetPciInfo(); ret == nvml.SUCCESS {
			places = append(places, i)
			found = append(found, located{cards[i], []uint32{pci.Domain, pci.Bus, pci.Device}})
		} else if ret != nvml.ERROR_NOT_SUPPORTED && cards[i].fault == nil {
			cards[i].fault = failure("read its PCI address", ret)
		}
	}
	slices.SortStableFunc(found, func(a, b located) int { return slices.Compare(a.address, b.address) })
	for i, place := range places {
		cards[place] = found[i].card
	}
	for i := range cards {
		cards[i].Index = i
	}
	return cards, nil
}

func describe(handle nvml.Device) card {
	var c card
	check := func(what string, ret nvml.Return) {
		if ret != nvml.SUCCESS && c.fault == nil {
			c.fault = failure("read its "+what, ret)
		}
	}
	var ret nvml.Return
	c.UUID, ret = handle.GetUUID()
	check("UUID", ret)

	// Most GPUs have no MIG mode. It comes first because it can forbid the other queries.
	if mode, _, ret := handle.GetMigMode(); ret == nvml.SUCCESS && mode == nvml.DEVICE_MIG_ENABLE {
		c.fault = errors.New("it is in MIG mode; to use it whole, turn that off with nvidia-smi -mig 0")
		return c
	} else if ret != nvml.ERROR_NOT_SUPPORTED {
		check("MIG mode", ret)
	}

	c.Model, ret = handle.GetName()
	check("model", ret)
	c.Major, c.Minor, ret = handle.GetCudaComputeCapability()
	check("compute capability", ret)
	// A GPU that shares the host's memory has no size of its own to report.
	if memory, ret := handle.GetMemoryInfo(); ret != nvml.ERROR_NOT_SUPPORTED {
		c.Memory = memory.Total
		check("memory size", ret)
	}
	return c
}

func initError(ret nvml.Return) error {
	switch ret {
	case nvml.ERROR_LIBRARY_NOT_FOUND:
		return fmt.Errorf("%w: libnvidia-ml.so.1 is not found", ErrNoDriver)
	case nvml.ERROR_DRIVER_NOT_LOADED:
		return fmt.Errorf("%w: its library is installed, but its kernel module is not loaded", ErrNoDriver)
	default:
		return failure("start NVML", ret)
	}
}

func failure(action string, ret nvml.Return) error {
	advice := "see what nvidia-smi and dmesg say"
	switch ret {
	case nvml.ERROR_LIB_RM_VERSION_MISMATCH:
		advice = "the NVIDIA library and kernel module differ in version, as after an upgrade: reboot, or reload the module"
	case nvml.ERROR_NO_PERMISSION:
		advice = "give this user or container access to /dev/nvidia*"
	case nvml.ERROR_GPU_IS_LOST, nvml.ERROR_RESET_REQUIRED:
		advice = "reset the GPU, or reboot"
	}
	return fmt.Errorf("cannot %s (%w); %s", action, ret, advice)
}
