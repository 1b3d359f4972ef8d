//go:build linux && cgo

package driver

import (
	"slices"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/muster/muster/internal/machine/gpu"
)

// A reader takes readings until it is closed.
type reader struct {
	cards  []opened
	mu     sync.Mutex
	calls  int
	closed bool
}

func (r *reader) read(index int) gpu.Reading {
	reading := gpu.Reading{Index: index}
	i := slices.IndexFunc(r.cards, func(o opened) bool { return o.Index == index })
	if i < 0 || !r.enter() {
		return reading
	}
	defer r.leave()
	handle := r.cards[i].handle
	if rates, ret := handle.GetUtilizationRates(); ret == nvml.SUCCESS {
		reading.Utilization = new(float64(rates.Gpu) / 100)
	}
	if memory, ret := handle.GetMemoryInfo(); ret == nvml.SUCCESS {
		reading.MemoryUsed = new(memory.Used)
	}
	if celsius, ret := handle.GetTemperature(nvml.TEMPERATURE_GPU); ret == nvml.SUCCESS {
		reading.Celsius = new(float64(celsius))
	}
	if milliwatts, ret := handle.GetPowerUsage(); ret == nvml.SUCCESS {
		reading.Watts = new(float64(milliwatts) / 1000)
	}
	return reading
}

func (r *reader) enter() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed {
		r.calls++
	}
	return !r.closed
}

func (r *reader) leave() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls--
}

// close reports whether NVML may be unloaded. It does not wait for a call, which may hang for ever.
func (r *reader) close() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	return r.calls == 0
}
