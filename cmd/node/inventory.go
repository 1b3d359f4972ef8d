package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/internal/gpu"
	"github.com/muster/muster/internal/gpu/driver"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/node"
	"github.com/muster/muster/internal/node/machine"
	"github.com/muster/muster/placement"
)

const maxSimulated = 1024

// inventory holds the flags that say what the node offers.
type inventory struct {
	// given reports whether the user set a flag.
	given             func(flag string) bool
	cpus              float64
	memory            string
	simulated         int
	resources, labels []string
}

func (i *inventory) addInventory(command *cobra.Command) {
	set := command.Flags()
	set.Float64Var(&i.cpus, "cpus", 0, "`N` CPUs to offer (default: all that this process may use)")
	set.StringVar(&i.memory, "memory", "", "`SIZE` of memory to offer, such as 512Gi (default: all that this process may use)")
	set.IntVar(&i.simulated, "simulate-gpus", 0, "offer `N` simulated GPUs in place of real ones")
	set.StringArrayVar(&i.resources, "resource", nil, "custom resource, as `NAME=AMOUNT`; may be repeated")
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
	if i.simulated < 0 || i.simulated > maxSimulated {
		return cli.BadInputf("--simulate-gpus is %d; give a number from 0 to %d", i.simulated, maxSimulated)
	}
	if err := ledger.PlacementNode(config.Record()).Validate(); err != nil {
		return err
	}

	if i.given("simulate-gpus") {
		if config.GPUs = gpu.Simulate(config.Name, i.simulated); i.simulated > 0 {
			config.Log.Warn("this node's GPUs are simulated", zap.Int("gpus", i.simulated))
		}
		return nil
	}
	config.GPUs, err = driver.Discover(os.LookupEnv("CUDA_VISIBLE_DEVICES"))
	if errors.Is(err, driver.ErrNoDriver) {
		config.Log.Info("this is a CPU node", zap.Error(err))
	} else if err != nil {
		config.Log.Warn("not every GPU can be offered", zap.Error(err))
	}
	for _, device := range config.GPUs {
		config.Log.Info("found a GPU", zap.Int("index", device.Index), zap.String("model", device.Model), zap.String("uuid", device.UUID))
	}
	return nil
}
