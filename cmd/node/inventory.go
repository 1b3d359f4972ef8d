package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/machine"
	"github.com/muster/muster/internal/machine/gpu"
	"github.com/muster/muster/internal/node"
	"github.com/muster/muster/placement"
)

// inventory holds the flags that say what the node offers.
type inventory struct {
	// given reports whether the user set a flag.
	given             func(flag string) bool
	cpus              float64
	memory, machine   string
	simulated         int
	resources, labels []string
}

func (i *inventory) addInventory(command *cobra.Command) {
	set := command.Flags()
	set.Float64Var(&i.cpus, "cpus", 0, "`N` CPUs to offer (default: all that this process may use)")
	set.StringVar(&i.memory, "memory", "", "`SIZE` of memory to offer, such as 512Gi (default: all that this process may use)")
	set.IntVar(&i.simulated, "simulate-gpus", 0, "offer `N` simulated GPUs in place of real ones")
	set.StringVar(&i.machine, "simulate-machine", "", "offer the simulated GPUs and NICs of `MACHINE`: "+strings.Join(gpu.Machines(), ", ")+", or a file with a wiring")
	set.StringArrayVar(&i.resources, "resource", nil, "other accelerator (NPU=8) or custom resource, as `NAME=AMOUNT`; may be repeated")
	set.StringArrayVar(&i.labels, "label", nil, "label for selectors, as `KEY=VALUE`; may be repeated")
}

// measure fills in what the node offers.
func (i *inventory) measure(config *node.Config) (err error) {
	if config.Labels, err = cli.Pairs("label", i.labels); err != nil {
		return err
	}
	if config.Resources, err = cli.Resources(i.memory, i.resources, "simulate-gpus"); err != nil {
		return err
	}
	if config.Resources[placement.CPU] = i.cpus; !i.given("cpus") {
		config.Resources[placement.CPU] = machine.CPUs()
	}
	if i.memory == "" {
		config.Resources[placement.Memory] = float64(machine.Memory())
	}
	if i.given("simulate-gpus") || i.given("simulate-machine") {
		if config.Machine, err = i.simulate(config.Name, config.Log); err != nil {
			return err
		}
	} else {
		config.Machine = discover(config.Log)
	}
	config.NodeRank = nodeRank(config.Log)
	if err := ledger.PlacementNode(config.Record()).Validate(); err != nil {
		return err
	}
	config.DeviceIDs, err = deviceIDs(config.Resources)
	return err
}
