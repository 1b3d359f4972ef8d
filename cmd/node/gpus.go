package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"go.uber.org/zap"

	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/internal/machine/gpu"
	"github.com/muster/muster/internal/machine/gpu/driver"
)

const maxSimulated = 1024

// simulate returns the GPUs that --simulate-gpus or --simulate-machine ask for.
func (i *inventory) simulate(node string, log *zap.Logger) (machine gpu.Machine, err error) {
	count := i.simulated
	if count < 0 || count > maxSimulated {
		return machine, cli.BadInputf("--simulate-gpus is %d; give a number from 0 to %d", count, maxSimulated)
	}
	if i.given("simulate-machine") {
		if machine.Wiring, err = gpu.SimulatedWiring(i.machine); err != nil {
			return machine, cli.BadInputf("--simulate-machine: %w", err)
		}
		if count = len(machine.Wiring.Matrix); i.given("simulate-gpus") && i.simulated != count {
			return machine, cli.BadInputf("--simulate-gpus is %d, but the machine %s has %d; leave that flag out", i.simulated, i.machine, count)
		}
	}
	if machine.GPUs = gpu.Simulate(node, count); count > 0 {
		log.Warn("this node's GPUs are simulated", zap.Int("gpus", count))
		machine.Watch = failOnSignal(count)
	}
	return machine, nil
}

// failOnSignal returns a watch that fails one more simulated GPU at each SIGUSR1.
func failOnSignal(count int) gpu.Watch {
	signals := make(chan os.Signal, count)
	signal.Notify(signals, syscall.SIGUSR1)
	return func(ctx context.Context, fail func(int, string)) {
		for index := range count {
			select {
			case <-signals:
				fail(index, "simulated fault (SIGUSR1)")
			case <-ctx.Done():
				return
			}
		}
	}
}

// discover returns the real GPUs. A node is of use without them, so no failure stops it.
func discover(log *zap.Logger) gpu.Machine {
	machine, err := driver.Discover(driverConfig(log))
	if errors.Is(err, driver.ErrNoDriver) {
		log.Info("this is a CPU node", zap.Error(err))
	} else if err != nil {
		log.Warn("not every GPU can be offered", zap.Error(err))
	}
	for _, device := range machine.GPUs {
		log := log.With(zap.Int("index", device.Index), zap.String("model", device.Model), zap.String("uuid", device.UUID))
		if device.Fault == "" {
			log.Info("found a GPU")
		} else {
			log.Warn("found a GPU that is out of service", zap.String("cause", device.Fault))
		}
	}
	return machine
}

func driverConfig(log *zap.Logger) driver.Config {
	config := driver.Config{Sysfs: "/sys", Log: log}
	if visible, isSet := os.LookupEnv("CUDA_VISIBLE_DEVICES"); isSet {
		config.Visible = &visible
	}
	return config
}
