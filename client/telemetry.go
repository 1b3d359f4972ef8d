package client

import (
	"context"
	"time"

	"github.com/muster/muster/internal/pb"
)

// Telemetry is what the cluster's GPUs and transfers are doing, in all namespaces.
type Telemetry struct {
	// Time is when the leader gathered it.
	Time time.Time `json:"time"`
	// GPUs are by node and index. Simulated ones have no readings, and are left out.
	GPUs []GPUReading `json:"gpus"`
	// Transfers has at most 200 of the last ten minutes: those that go on, by size, and then the latest.
	Transfers []TransferInfo `json:"transfers"`
	// Throughput has, for each back end that has moved anything lately, the bytes of each
	// of 120 seconds. The last of them ends one to two seconds before Time.
	Throughput map[string][]uint64 `json:"throughput"`
	// Silent names the live nodes that did not answer in time, and so are missing from the rest.
	Silent []string `json:"silent,omitempty"`
}

// A GPUReading comes from NVML. What the GPU does not report is nil.
type GPUReading struct {
	Node  string `json:"node"`
	Index int    `json:"index"`
	// Utilization is the share of the time in which a kernel ran, from 0 to 1.
	Utilization *float64 `json:"utilization,omitempty"`
	// MemoryUsed is in bytes.
	MemoryUsed *uint64  `json:"memory_used,omitempty"`
	Celsius    *float64 `json:"celsius,omitempty"`
	Watts      *float64 `json:"watts,omitempty"`
}

// TransferInfo is what a worker has received from one peer, with no pause of more than ten seconds.
type TransferInfo struct {
	// Group is the id of the worker's group or job.
	Group    string `json:"group"`
	Role     string `json:"role"`
	Instance int    `json:"instance"`
	Rank     int    `json:"rank"`
	Node     string `json:"node"`
	// Peer names the other end, as in "trainer rank 0 on node a". Over nccl it is "a group of 8".
	Peer string `json:"peer"`
	// Sent means that the worker is the sender. That is listed only for an NCCL group with ranks of torch's or vLLM's.
	Sent bool `json:"sent,omitempty"`
	// Backend is "tcp", "shm", "rdma" or "nccl".
	Backend string `json:"backend"`
	// Kind is "weights", "kvcache", "collective" or "other".
	Kind       string `json:"kind"`
	Bytes      uint64 `json:"bytes"`
	Operations uint64 `json:"operations"`
	Failures   uint64 `json:"failures"`
	// BytesPerSecond is over the last seconds before Last. Workers report twice a second, so it understates a shorter burst.
	BytesPerSecond float64 `json:"bytes_per_second"`
	// First and Last are when it began, and when it was last heard of.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

// Telemetry has the leader ask every node. It takes at most a second, and calls within one second may share an answer.
func (c *Client) Telemetry(ctx context.Context) (Telemetry, error) {
	all, err := ask(ctx, c, pb.HeadClient.GetTelemetry, &pb.Empty{})
	if err != nil {
		return Telemetry{}, err
	}
	t := Telemetry{
		Time: time.Unix(0, all.UnixNano), GPUs: make([]GPUReading, len(all.Gpus)), Transfers: make([]TransferInfo, len(all.Transfers)),
		Throughput: map[string][]uint64{}, Silent: all.Silent,
	}
	for i, r := range all.Gpus {
		t.GPUs[i] = GPUReading{Node: r.Node, Index: int(r.Index), Utilization: r.Utilization, MemoryUsed: r.MemoryUsed, Celsius: r.Celsius, Watts: r.Watts}
	}
	for i, transfer := range all.Transfers {
		flow, last := transfer.Flow, t.Time.Add(-time.Duration(transfer.IdleNanos))
		t.Transfers[i] = TransferInfo{
			Group: transfer.Group, Role: transfer.Role, Instance: int(transfer.Instance), Rank: int(transfer.Rank), Node: transfer.Node,
			Peer: flow.GetPeer(), Sent: flow.GetSent(), Backend: flow.GetBackend(), Kind: flow.GetKind(),
			Bytes: flow.GetBytes(), Operations: flow.GetOperations(), Failures: flow.GetFailures(),
			BytesPerSecond: transfer.BytesPerSecond, First: last.Add(-time.Duration(transfer.DurationNanos)), Last: last,
		}
	}
	for _, series := range all.Throughput {
		t.Throughput[series.Backend] = series.Bytes
	}
	return t, nil
}
