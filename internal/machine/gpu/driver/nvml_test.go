//go:build linux && cgo

package driver

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"

	"github.com/muster/muster/internal/machine/gpu"
)

func TestDevicesAreNumberedInPCIOrder(t *testing.T) {
	f := dgx(t)
	f.address(0, nvml.PciInfo{Domain: 0x10000})
	f.address(6, nvml.PciInfo{Domain: 0x2000})
	f.address(7, nvml.PciInfo{Bus: 0x20, Device: 1})
	machine, err := f.discover()
	devices, gpus := machine.GPUs, f.gpus
	wantError(t, err, "")

	var want []gpu.Device
	for index, i := range []int{1, 7, 2, 3, 4, 5, 6, 0} {
		want = append(want, gpu.Device{Index: index, UUID: gpus[i].UUID, Model: gpus[i].Config.Name, Memory: 40 << 30, Major: 8})
	}
	if !slices.Equal(devices, want) {
		t.Errorf("devices = %v, want %v", devices, want)
	}
}

func TestFaultyGPUsAreListedAndRenumberNothing(t *testing.T) {
	f := dgx(t)
	gpus := f.gpus
	f.unopenable(0, nvml.ERROR_NO_PERMISSION)
	f.unopenable(1, nvml.ERROR_GPU_IS_LOST)
	gpus[2].GetTotalEccErrorsFunc = func(nvml.MemoryErrorType, nvml.EccCounterType) (uint64, nvml.Return) { return 1, nvml.SUCCESS }
	gpus[3].MigMode = nvml.DEVICE_MIG_ENABLE
	gpus[3].GetMemoryInfoFunc = func() (nvml.Memory, nvml.Return) { return nvml.Memory{}, nvml.ERROR_NO_PERMISSION }
	gpus[4].GetMemoryInfoFunc = func() (nvml.Memory, nvml.Return) { return nvml.Memory{}, nvml.ERROR_UNKNOWN }
	gpus[6].GetPciInfoFunc = func() (nvml.PciInfo, nvml.Return) { return nvml.PciInfo{}, nvml.ERROR_UNKNOWN }
	gpus[7].GetMigModeFunc = func() (int, int, nvml.Return) { return 0, 0, nvml.ERROR_UNKNOWN }
	// A query that a GPU does not support is no fault.
	gpus[5].GetMigModeFunc = func() (int, int, nvml.Return) { return 0, 0, nvml.ERROR_NOT_SUPPORTED }
	gpus[5].GetMemoryInfoFunc = func() (nvml.Memory, nvml.Return) { return nvml.Memory{}, nvml.ERROR_NOT_SUPPORTED }

	machine, err := f.discover()
	wantError(t, err, "GPU 0 is left out: cannot open it")
	faults := []string{"cannot open it", "uncorrectable ECC", "it is in MIG mode", "cannot read its memory size", "", "cannot read its PCI address", "cannot read its MIG mode"}
	if len(machine.GPUs) != len(faults) || len(machine.Wiring.Matrix) != len(faults) {
		t.Fatalf("got %+v", machine)
	}
	for i, d := range machine.GPUs {
		if d.Index != i+1 || i > 0 && d.UUID != gpus[d.Index].UUID || !strings.HasPrefix(d.Fault, faults[i]) || (d.Fault == "") != (faults[i] == "") {
			t.Errorf("got %+v, want the fault %q", d, faults[i])
		}
	}
}

func TestNVMLIsClosedIfThereIsNothingToWatch(t *testing.T) {
	f := dgx(t)
	f.gpus[3].MigMode = nvml.DEVICE_MIG_ENABLE
	if machine, err := f.discover("3"); err != nil || machine.Watch != nil || len(f.lib.ShutdownCalls()) != 1 {
		t.Errorf("got %+v, %v, with %d shutdowns", machine, err, len(f.lib.ShutdownCalls()))
	}
}

func TestAbsentDriverIsToldFromABrokenOne(t *testing.T) {
	for _, c := range []struct {
		ret    nvml.Return
		absent bool
		want   string
	}{
		{nvml.ERROR_DRIVER_NOT_LOADED, true, "kernel module is not loaded"},
		{nvml.ERROR_LIB_RM_VERSION_MISMATCH, false, "reboot"},
		{nvml.ERROR_NO_PERMISSION, false, "/dev/nvidia*"},
		{nvml.ERROR_UNKNOWN, false, "nvidia-smi"},
	} {
		// This mock panics on any call but Init, much as the real library does then.
		_, err := discover(&mock.Interface{InitFunc: func() nvml.Return { return c.ret }}, Config{})
		wantError(t, err, c.want)
		if errors.Is(err, ErrNoDriver) != c.absent {
			t.Errorf("%v: matches ErrNoDriver: %v", err, !c.absent)
		}
	}
}

func TestMissingLibraryMeansNoDriver(t *testing.T) {
	lib := nvml.New(nvml.WithLibraryPath(filepath.Join(t.TempDir(), "libnvidia-ml.so.1")))
	if _, err := discover(lib, Config{}); !errors.Is(err, ErrNoDriver) {
		t.Errorf("error = %v", err)
	}
}
