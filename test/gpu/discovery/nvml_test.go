//go:build gpu

// Package discovery_test holds what a node learns from NVML to what its workers learn from CUDA.
package discovery_test

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"go.uber.org/zap/zaptest"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/cuda/cudatest"
	"github.com/muster/muster/internal/machine/gpu"
	"github.com/muster/muster/internal/machine/gpu/driver"
)

func TestMain(m *testing.M) {
	os.Setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID") // As a node sets it for workers.
	m.Run()
}

func discover(t *testing.T) gpu.Machine {
	config := driver.Config{Sysfs: "/sys", Log: zaptest.NewLogger(t)}
	if visible, isSet := os.LookupEnv("CUDA_VISIBLE_DEVICES"); isSet {
		config.Visible = &visible
	}
	machine, err := driver.Discover(config)
	if len(machine.GPUs) == 0 {
		t.Fatalf("NVML shows no GPU: %v", err)
	}
	if machine.Watch != nil {
		t.Cleanup(func() { // Only the end of a watch unloads NVML.
			ended, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
			cancel()
			machine.Watch(ended, func(int, string) {})
		})
	}
	return machine
}

func TestNVMLAndCUDADescribeTheSameGPUs(t *testing.T) {
	found := map[string]gpu.Device{}
	listed := discover(t).GPUs
	for _, device := range listed {
		found[device.UUID] = device
	}
	if count, err := cuda.Count(); count != len(listed) {
		t.Fatalf("NVML shows %d GPUs, and CUDA %d (%v)", len(listed), count, err)
	}
	_, reordered := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	for ordinal := range listed {
		d := cudatest.Open(t, ordinal)
		device, ok := found[d.UUID()]
		if !ok {
			t.Fatalf("CUDA's %s is not among NVML's: %+v", d.UUID(), listed)
		}
		if major, minor := d.ComputeCapability(); major != device.Major || minor != device.Minor {
			t.Errorf("%s: compute capability %d.%d from CUDA, and %d.%d from NVML", d.UUID(), major, minor, device.Major, device.Minor)
		}
		if !reordered && listed[ordinal].UUID != d.UUID() {
			t.Errorf("GPU %d is %s to CUDA, and %s to a node", ordinal, d.UUID(), listed[ordinal].UUID)
		}
		if device.Fault != "" {
			t.Errorf("%s: a node would not use it: %s", d.UUID(), device.Fault)
		}
		if bus := busOf(t, d.UUID()); bus != d.BusID() {
			t.Errorf("%s: at %s to CUDA, and at %s to NVML", d.UUID(), d.BusID(), bus)
		}
	}
}

// busOf asks NVML itself, since discovery keeps addresses to itself.
func busOf(t *testing.T, uuid string) string {
	lib := nvml.New()
	if ret := lib.Init(); ret != nvml.SUCCESS {
		t.Fatal(ret)
	}
	defer func() { _ = lib.Shutdown() }()
	handle, ret := lib.DeviceGetHandleByUUID(uuid)
	if ret != nvml.SUCCESS {
		t.Fatal(ret)
	}
	pci, ret := handle.GetPciInfo()
	if ret != nvml.SUCCESS {
		t.Fatal(ret)
	}
	return fmt.Sprintf("%04x:%02x:%02x.0", pci.Domain, pci.Bus, pci.Device)
}
