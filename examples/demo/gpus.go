package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/local"
	"github.com/muster/muster/transport/cuda"
	"github.com/muster/muster/transport/nccl"
)

// enoughGPUs is how many real GPUs the demo needs before it uses them unasked.
const enoughGPUs = 4

// An allotment says which real GPUs each node gets. Without any, the nodes simulate theirs.
type allotment struct {
	gpus   []string // As CUDA_VISIBLE_DEVICES names them.
	shared bool     // Every node gets the first.
}

func allot(shared bool) (allotment, error) {
	count, err := cuda.Count()
	if shared && err != nil {
		return allotment{}, fmt.Errorf("-one-gpu needs a GPU: %w", err)
	} else if !shared && count < enoughGPUs {
		return allotment{}, nil
	}
	a := allotment{shared: shared}
	if visible, isSet := os.LookupEnv("CUDA_VISIBLE_DEVICES"); isSet {
		a.gpus = strings.Split(visible, ",")
		a.gpus = a.gpus[:min(count, len(a.gpus))] // The list ends at its first bad entry.
		return a, nil
	}
	for index := range count {
		a.gpus = append(a.gpus, strconv.Itoa(index))
	}
	return a, nil
}

// give returns the index-th node, with its GPUs.
func (a allotment) give(index int) local.Node {
	switch {
	case a.gpus == nil:
		return local.Node{SimulatedGPUs: new(2), Env: map[string]string{}}
	case a.shared: // NCCL takes several ranks on one GPU only if each seems to be on a machine of its own.
		return local.Node{Env: map[string]string{"CUDA_VISIBLE_DEVICES": a.gpus[0], "NCCL_HOSTID": "demo-" + nodeNames[index], "NCCL_NET": "Socket"}}
	}
	share := a.gpus[index*len(a.gpus)/len(nodeNames) : (index+1)*len(a.gpus)/len(nodeNames)]
	return local.Node{Env: map[string]string{"CUDA_VISIBLE_DEVICES": strings.Join(share, ",")}}
}

// describe prints what the nodes have found. It fails if the job would wait for ever for a GPU.
func (a allotment) describe(ctx context.Context, c *client.Client) error {
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return err
	}
	doubles := false
	for _, node := range nodes {
		var gpus []string
		for _, gpu := range node.GPUs {
			gpus = append(gpus, fmt.Sprintf("GPU %d, %s", gpu.Index, gpu.Model))
			doubles = doubles || strings.Contains(gpu.Model, "test double")
		}
		if !slices.ContainsFunc(node.GPUs, func(gpu client.GPUInfo) bool { return gpu.Fault == "" }) {
			return fmt.Errorf("CUDA sees GPUs, but node %s finds no whole, working one through NVML; to simulate them, set CUDA_VISIBLE_DEVICES to nothing", node.Name)
		}
		if a.gpus == nil {
			gpus = []string{fmt.Sprint(len(gpus), " simulated GPUs")}
		}
		fmt.Printf("Started node %s on %s, with %s\n", node.Name, node.Address, strings.Join(gpus, "; "))
	}

	switch {
	case a.gpus == nil:
		fmt.Println("The GPUs are simulated: tensors and KV cache are in host memory.")
		return nil
	case doubles:
		fmt.Println("The GPUs are TEST DOUBLES, as is any NCCL that runs on them: tensors and KV cache are in pretended device memory.")
	default:
		fmt.Println("The GPUs are real: tensors and KV cache are in their memory.")
	}
	if version, err := nccl.Version(nccl.Options{}); err != nil {
		fmt.Printf("There is no NCCL, so the weights take other back ends: %v\n", err)
	} else {
		fmt.Printf("Found NCCL %s.\n", version)
	}
	if a.shared {
		fmt.Println("All nodes share one GPU, and pose to NCCL as separate machines, so the rates mean nothing.")
	}
	return nil
}
