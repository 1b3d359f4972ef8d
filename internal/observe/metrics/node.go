package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster/muster/internal/observe/meter"
)

// The causes of a worker's exit.
const (
	Succeeded   = "succeeded"
	Stopped     = "stopped"
	Failed      = "failed"
	Unstartable = "unstartable"
	OutOfMemory = "out_of_memory"
	GPUFault    = "gpu_fault"
)

// Node has a node's metrics.
type Node struct {
	*set
	Info, Connected, Workers                                                  Gauge
	GPUInfo, Healthy, MemorySize, Utilization, MemoryUsed, Temperature, Power Gauge
	Exits                                                                     *prometheus.CounterVec
	bytes, operations, failures                                               *prometheus.CounterVec
}

// NewNode returns metrics whose counters all stand at zero. Prometheus would miss the first rise of one that appeared with it.
func NewNode() *Node {
	s, flow := newSet(), []string{"backend", "kind", "direction"}
	n := &Node{
		set:       s,
		Info:      s.gauge("muster_node_info", "Always 1. The label has this node's name.", "node"),
		Connected: s.gauge("muster_node_connected", "1 while a leader has this node admitted, and 0 otherwise."),
		Workers:   s.gauge("muster_node_workers", "Workers that this node runs."),
		Exits: s.counter("muster_node_worker_exits_total",
			"Workers that have ended: succeeded, stopped, failed, unstartable, out_of_memory or gpu_fault.", "cause"),

		GPUInfo:     s.gauge("muster_gpu_info", "Always 1. The labels describe a GPU, by its index on this node.", "gpu", "uuid", "model", "simulated"),
		Healthy:     s.gauge("muster_gpu_healthy", "1 if the GPU is in service, and 0 after a fault.", "gpu"),
		Utilization: s.gauge("muster_gpu_utilization_ratio", "The share of the time in which a kernel ran. Real GPUs only.", "gpu"),
		MemoryUsed:  s.gauge("muster_gpu_memory_used_bytes", "The GPU's memory that is in use. Real GPUs only.", "gpu"),
		MemorySize:  s.gauge("muster_gpu_memory_size_bytes", "All of the GPU's memory. Real GPUs only.", "gpu"),
		Temperature: s.gauge("muster_gpu_temperature_celsius", "The GPU's temperature. Real GPUs only.", "gpu"),
		Power:       s.gauge("muster_gpu_power_watts", "The power that the GPU draws. Real GPUs only.", "gpu"),

		bytes:      s.counter("muster_transfer_bytes_total", "Bytes that this node's workers have moved.", flow...),
		operations: s.counter("muster_transfer_operations_total", "Reads, parts of reads served, and messages and calls of groups, with those that failed.", flow...),
		failures:   s.counter("muster_transfer_failures_total", "Operations that failed, unless their own worker cancelled them.", flow...),
	}
	for _, cause := range []string{Succeeded, Stopped, Failed, Unstartable, OutOfMemory, GPUFault} {
		n.Exits.WithLabelValues(cause)
	}
	for _, backend := range meter.Backends {
		for _, kind := range meter.Kinds {
			for _, sent := range []bool{false, true} {
				if backend != "nccl" || kind == meter.Collective {
					n.Transferred(meter.Count{Flow: meter.Flow{Backend: backend, Kind: kind, Sent: sent}})
				}
			}
		}
	}
	return n
}

// Transferred adds a count, whose back end and kind must be among those that package meter lists.
func (n *Node) Transferred(count meter.Count) {
	labels := []string{count.Backend, count.Kind, "received"}
	if count.Sent {
		labels[2] = "sent"
	}
	n.bytes.WithLabelValues(labels...).Add(float64(count.Bytes))
	n.operations.WithLabelValues(labels...).Add(float64(count.Operations))
	n.failures.WithLabelValues(labels...).Add(float64(count.Failures))
}
