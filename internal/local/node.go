package local

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
)

const visibleDevices = "CUDA_VISIBLE_DEVICES"

// A Node holds the settings of one node. The node's own program checks them.
type Node struct {
	Name string   `json:"name"`
	CPUs *float64 `json:"cpus"`
	// Memory is a number of bytes, or a size with its unit.
	Memory           string             `json:"memory"`
	SimulatedGPUs    *int               `json:"simulated_gpus"`
	SimulatedMachine string             `json:"simulated_machine"`
	Resources        map[string]float64 `json:"resources"`
	Labels           map[string]string  `json:"labels"`
	Env              map[string]string  `json:"env"`
}

func (n Node) name(index int) string { return cmp.Or(n.Name, "node-"+strconv.Itoa(index)) }

func (n Node) flags() (flags []string) {
	if n.CPUs != nil {
		flags = append(flags, fmt.Sprint("--cpus=", *n.CPUs))
	}
	if n.Memory != "" {
		flags = append(flags, "--memory="+n.Memory)
	}
	if n.SimulatedGPUs != nil {
		flags = append(flags, fmt.Sprint("--simulate-gpus=", *n.SimulatedGPUs))
	}
	if n.SimulatedMachine != "" {
		flags = append(flags, "--simulate-machine="+n.SimulatedMachine)
	}
	for name, amount := range n.Resources {
		flags = append(flags, fmt.Sprintf("--resource=%s=%v", name, amount))
	}
	for key, value := range n.Labels {
		flags = append(flags, "--label="+key+"="+value)
	}
	return flags
}

func (n Node) simulates() bool { return n.SimulatedGPUs != nil || n.SimulatedMachine != "" }

// environment returns what the node has beside this process's variables. Of two with one name, the later counts.
func (n Node) environment(index int, ownsGPUs bool) []string {
	env := []string{"NODE_RANK=" + strconv.Itoa(index)}
	if !ownsGPUs && !n.simulates() {
		env = append(env, visibleDevices+"=")
	}
	for name, value := range n.Env {
		env = append(env, name+"="+value)
	}
	return env
}

// ownerOfGPUs returns the one node that offers the machine's real GPUs, since two would promise
// each twice. It returns -1 if all simulate theirs, or if the caller has shared them out.
func ownerOfGPUs(nodes []Node) int {
	if slices.ContainsFunc(nodes, func(n Node) bool { return n.Env[visibleDevices] != "" }) {
		return -1
	}
	return slices.IndexFunc(nodes, func(n Node) bool { return !n.simulates() })
}
