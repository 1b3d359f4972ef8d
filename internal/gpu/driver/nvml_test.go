//go:build linux && cgo

package driver

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock/dgxa100"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock/server"

	"github.com/muster/muster/internal/gpu"
)

// dgx returns a mock of eight GPUs, with the PCI addresses that go-nvml's lacks.
func dgx() (*server.Server, []*server.Device) {
	lib := dgxa100.New()
	var gpus []*server.Device
	for i, device := range lib.Devices {
		gpus = append(gpus, device.(*server.Device))
		place(gpus[i], nvml.PciInfo{Bus: uint32(0x10 * (i + 1))})
	}
	return lib, gpus
}

func place(device *server.Device, at nvml.PciInfo) {
	device.GetPciInfoFunc = func() (nvml.PciInfo, nvml.Return) { return at, nvml.SUCCESS }
}

func discover(t *testing.T, lib *server.Server) ([]gpu.Device, error) {
	t.Helper()
	cards, err := survey(lib)
	if err != nil || len(lib.ShutdownCalls()) != 1 {
		t.Fatalf("survey: %v, with %d shutdowns", err, len(lib.ShutdownCalls()))
	}
	return usable(cards, "", false)
}

func TestDevicesAreNumberedInPCIOrder(t *testing.T) {
	lib, gpus := dgx()
	place(gpus[0], nvml.PciInfo{Domain: 1})
	place(gpus[7], nvml.PciInfo{Bus: 0x20, Device: 1})
	devices, err := discover(t, lib)
	wantError(t, err, "")

	var want []gpu.Device
	for index, i := range []int{1, 7, 2, 3, 4, 5, 6, 0} {
		want = append(want, gpu.Device{Index: index, UUID: gpus[i].UUID, Model: gpus[i].Config.Name, Memory: 40 << 30, Major: 8})
	}
	if !slices.Equal(devices, want) {
		t.Errorf("devices = %v, want %v", devices, want)
	}
}

func TestFaultyGPUsNeitherHideNorRenumberTheOthers(t *testing.T) {
	lib, gpus := dgx()
	lib.DeviceGetHandleByIndexFunc = func(i int) (nvml.Device, nvml.Return) {
		if i == 1 {
			return nil, nvml.ERROR_GPU_IS_LOST
		}
		return gpus[i], nvml.SUCCESS
	}
	gpus[3].MigMode = nvml.DEVICE_MIG_ENABLE
	gpus[4].GetMemoryInfoFunc = func() (nvml.Memory, nvml.Return) { return nvml.Memory{}, nvml.ERROR_UNKNOWN }
	gpus[6].GetPciInfoFunc = func() (nvml.PciInfo, nvml.Return) { return nvml.PciInfo{}, nvml.ERROR_UNKNOWN }
	// A query that a GPU does not support is no fault.
	gpus[5].GetMigModeFunc = func() (int, int, nvml.Return) { return 0, 0, nvml.ERROR_NOT_SUPPORTED }
	gpus[7].GetMemoryInfoFunc = func() (nvml.Memory, nvml.Return) { return nvml.Memory{}, nvml.ERROR_NOT_SUPPORTED }

	devices, err := discover(t, lib)
	if got := indices(devices); !slices.Equal(got, []int{0, 2, 5, 7}) {
		t.Errorf("indices = %v", got)
	}
	for _, d := range devices {
		if d.UUID != gpus[d.Index].UUID {
			t.Errorf("GPU %d is another device", d.Index)
		}
	}
	wantError(t, err, "GPU 1 is left out: cannot open it")
	wantError(t, err, "GPU 3 is left out: it is in MIG mode")
	wantError(t, err, "GPU 4 is left out: cannot read its memory size")
	wantError(t, err, "GPU 6 is left out: cannot read its PCI address")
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
		_, err := survey(&mock.Interface{InitFunc: func() nvml.Return { return c.ret }})
		wantError(t, err, c.want)
		if errors.Is(err, ErrNoDriver) != c.absent {
			t.Errorf("%v: matches ErrNoDriver: %v", err, !c.absent)
		}
	}
}

func TestMissingLibraryMeansNoDriver(t *testing.T) {
	lib := nvml.New(nvml.WithLibraryPath(filepath.Join(t.TempDir(), "libnvidia-ml.so.1")))
	if _, err := survey(lib); !errors.Is(err, ErrNoDriver) {
		t.Errorf("error = %v", err)
	}
}
