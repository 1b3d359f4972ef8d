//go:build linux && cgo

package driver

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/muster/muster/internal/machine/gpu"
)

// busy returns a machine whose first GPU reports no power, and which calls hook for each reading of a temperature.
func busy(t *testing.T, hook func(index int)) (*fixture, gpu.Machine) {
	f := dgx(t)
	f.lib.EventSetCreateFunc = func() (nvml.EventSet, nvml.Return) { return nil, nvml.ERROR_NOT_SUPPORTED }
	for i, d := range f.gpus {
		d.GetUtilizationRatesFunc = func() (nvml.Utilization, nvml.Return) { return nvml.Utilization{Gpu: 75, Memory: 9}, nvml.SUCCESS }
		d.GetMemoryInfoFunc = func() (nvml.Memory, nvml.Return) { return nvml.Memory{Total: 100, Used: uint64(i)}, nvml.SUCCESS }
		d.GetPowerUsageFunc = func() (uint32, nvml.Return) { return 250_500, nvml.SUCCESS }
		d.GetTemperatureFunc = func(nvml.TemperatureSensors) (uint32, nvml.Return) {
			hook(i)
			return 61, nvml.SUCCESS
		}
	}
	f.gpus[2].GetPowerUsageFunc = func() (uint32, nvml.Return) { return 0, nvml.ERROR_NOT_SUPPORTED }
	machine, err := f.discover("2,3,4")
	f.must(err)
	return f, machine
}

func endWatch(machine gpu.Machine) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	machine.Watch(ctx, func(int, string) {})
}

func TestReadingsHaveWhatEachGPUReports(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, machine := busy(t, func(int) {})
		sampler := gpu.NewSampler(machine, time.Second)
		readings := sampler.Read()
		if len(readings) != 3 || readings[0].Watts != nil {
			t.Fatalf("got %+v", readings)
		}
		if r := readings[1]; r.Index != 3 || *r.Utilization != 0.75 || *r.MemoryUsed != 3 || *r.Celsius != 61 || *r.Watts != 250.5 {
			t.Errorf("GPU %d has %v, %v, %v and %v", r.Index, *r.Utilization, *r.MemoryUsed, *r.Celsius, *r.Watts)
		}
		if endWatch(machine); len(f.lib.ShutdownCalls()) != 1 || len(sampler.Read()) > 0 {
			t.Error("NVML was not shut down, or was called after that")
		}
	})
}

func TestAHungGPUHoldsUpNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stuck atomic.Int32
		thaw := make(chan struct{})
		defer close(thaw)
		f, machine := busy(t, func(index int) {
			if index == 2 {
				stuck.Add(1)
				<-thaw
			}
		})
		sampler, start := gpu.NewSampler(machine, time.Second), time.Now()
		for range 5 {
			if readings := sampler.Read(); len(readings) != 2 || readings[0].Index != 3 {
				t.Fatalf("got %+v", readings)
			}
		}
		if stuck.Load() != 1 || time.Since(start) != time.Second {
			t.Errorf("%d calls hang, and the reads took %v", stuck.Load(), time.Since(start))
		}
		if endWatch(machine); len(f.lib.ShutdownCalls()) != 0 {
			t.Error("NVML was unloaded under a call")
		}
	})
}
