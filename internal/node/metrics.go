package node

import (
	"context"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/observe/metrics"
	"github.com/muster/muster/internal/pb"
)

func (n *node) measure(emit metrics.Emit) {
	m := n.metrics
	emit(m.Info, 1, n.Name)
	emit(m.Connected, metrics.Truth(n.admitted.Load()))
	emit(m.Workers, float64(n.workers.Load()))
	for _, device := range n.GPUs {
		index := strconv.Itoa(device.Index)
		_, failed := n.health.faulty.Load(device.Index)
		emit(m.GPUInfo, 1, index, device.UUID, device.Model, strconv.FormatBool(device.Simulated))
		if emit(m.Healthy, metrics.Truth(device.Fault == "" && !failed), index); !device.Simulated && device.Memory > 0 {
			emit(m.MemorySize, float64(device.Memory), index)
		}
	}
	for _, reading := range n.sampler.Read() {
		index := strconv.Itoa(reading.Index)
		for gauge, value := range map[metrics.Gauge]*float64{m.Utilization: reading.Utilization, m.Temperature: reading.Celsius, m.Power: reading.Watts} {
			if value != nil {
				emit(gauge, *value, index)
			}
		}
		if reading.MemoryUsed != nil {
			emit(m.MemoryUsed, float64(*reading.MemoryUsed), index)
		}
	}
}

// causeOf names an exit for its counter. A worker whose context has ended was told to stop.
func causeOf(ctx context.Context, exit *pb.Exit) string {
	switch {
	case ctx.Err() != nil && !exit.Confessed:
		return metrics.Stopped
	case exit.Unstartable:
		return metrics.Unstartable
	case exit.Code == 0:
		return metrics.Succeeded
	case strings.Contains(exit.Cause, probablyOOM):
		return metrics.OutOfMemory
	}
	return metrics.Failed
}
