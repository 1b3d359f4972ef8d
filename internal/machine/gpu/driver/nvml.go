//go:build linux && cgo

package driver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/muster/muster/internal/machine/gpu"
	"github.com/muster/muster/internal/machine/gpu/sysfs"
)

// An opened is a card and its handle, which is nil if NVML gives none.
type opened struct {
	card
	handle nvml.Device
}

func discoverInstalled(config Config) (gpu.Machine, error) { return discover(nvml.New(), config) }

func discover(lib nvml.Interface, config Config) (machine gpu.Machine, err error) {
	// After a failed Init any other call ends the process, Shutdown included.
	if ret := lib.Init(); ret != nvml.SUCCESS {
		return machine, initError(ret)
	}
	defer func() {
		if machine.Watch == nil {
			_ = lib.Shutdown()
		}
	}()
	installed, err := survey(lib)
	if err != nil {
		return machine, err
	}
	var cards []card
	for _, o := range installed {
		cards = append(cards, o.card)
	}
	cards, err = offered(cards, config.Visible)

	var listed, healthy []opened
	for _, c := range cards {
		machine.GPUs, listed = append(machine.GPUs, c.Device), append(listed, installed[c.Index])
		if c.Fault == "" {
			healthy = append(healthy, installed[c.Index])
		}
	}
	machine.Wiring = trace(listed, installed, sysfs.Root(config.Sysfs))
	if len(healthy) > 0 {
		// The handles are kept, since NVML may refuse to look any up once one GPU is lost.
		var loaded sync.RWMutex
		readings := &reader{cards: slices.Clone(healthy)}
		machine.Read = readings.read
		machine.Watch = func(ctx context.Context, fail func(int, string)) {
			watch(ctx, lib, slices.Clone(healthy), fail, config.Log)
			loaded.Lock()
			defer loaded.Unlock()
			if healthy = nil; readings.close() {
				_ = lib.Shutdown()
			}
		}
		machine.Examine = func(index int) string {
			loaded.RLock()
			defer loaded.RUnlock()
			if i := slices.IndexFunc(healthy, func(o opened) bool { return o.Index == index }); i >= 0 {
				return examine(healthy[i].handle)
			}
			return ""
		}
	}
	return machine, err
}

// survey returns every GPU that the driver knows, in order of Index.
func survey(lib nvml.Interface) ([]opened, error) {
	count, ret := lib.DeviceGetCount()
	if ret != nvml.SUCCESS {
		return nil, failure("count the GPUs", ret)
	}

	// NVML does not promise PCI order, so the cards are sorted. One whose address
	// cannot be read stays in NVML's place for it, and the others sort around it.
	all := make([]opened, count)
	var places []int
	var located []opened
	for i := range all {
		if handle, ret := lib.DeviceGetHandleByIndex(i); ret == nvml.SUCCESS {
			all[i] = opened{describe(handle), handle}
		} else {
			all[i].Fault, all[i].forbidden = failure("open it", ret).Error(), ret == nvml.ERROR_NO_PERMISSION
		}
		if all[i].address != "" {
			places, located = append(places, i), append(located, all[i])
		}
	}
	slices.SortStableFunc(located, func(a, b opened) int {
		return cmp.Or(len(a.address)-len(b.address), strings.Compare(a.address, b.address)) // A domain may have more than four digits.
	})
	for i, place := range places {
		all[place] = located[i]
	}
	for i := range all {
		all[i].Index = i
	}
	return all, nil
}

func describe(handle nvml.Device) card {
	// Its health comes first, as the cause of what else may fail: MIG mode can forbid queries.
	c := card{Device: gpu.Device{Fault: examine(handle)}}
	check := func(what string, ret nvml.Return) {
		if ret != nvml.SUCCESS && c.Fault == "" {
			c.Fault = failure("read its "+what, ret).Error()
		}
	}
	var ret nvml.Return
	c.UUID, ret = handle.GetUUID()
	check("UUID", ret)
	c.Model, ret = handle.GetName()
	check("model", ret)
	c.Major, c.Minor, ret = handle.GetCudaComputeCapability()
	check("compute capability", ret)
	// Most GPUs have no MIG mode, but one that may be in it must not pass for whole.
	if _, _, ret := handle.GetMigMode(); ret != nvml.ERROR_NOT_SUPPORTED {
		check("MIG mode", ret)
	}
	// A GPU that shares the host's memory has no size of its own to report.
	if memory, ret := handle.GetMemoryInfo(); ret != nvml.ERROR_NOT_SUPPORTED {
		c.Memory = memory.Total
		check("memory size", ret)
	}
	if pci, ret := handle.GetPciInfo(); ret == nvml.SUCCESS {
		c.address = pciAddress(pci)
	} else if ret != nvml.ERROR_NOT_SUPPORTED {
		check("PCI address", ret)
	}
	return c
}

func pciAddress(pci nvml.PciInfo) string {
	return fmt.Sprintf("%04x:%02x:%02x.0", pci.Domain, pci.Bus, pci.Device)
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
