package main

import (
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/machine/exam"
	"github.com/muster/muster/internal/machine/gpu/driver"
)

// examine is the one step that the muster command cannot take itself.
func examine(exam.Setting, exam.Request) (exam.Reply, error) {
	return exam.Reply{Facts: exam.Facts{NVML: new(readNVML())}}, nil
}

func readNVML() (facts exam.NVML) {
	var err error
	if facts.Driver, facts.Version, facts.CUDA, err = driver.Versions(); err != nil {
		return exam.NVML{Error: err.Error(), Absent: errors.Is(err, driver.ErrNoDriver)}
	}
	machine, err := driver.Discover(driverConfig(zap.NewNop()))
	if err != nil {
		facts.Faults = append(facts.Faults, err.Error())
	}
	for _, device := range machine.GPUs {
		if facts.Models = append(facts.Models, device.Model); device.Fault != "" {
			facts.Faults = append(facts.Faults, fmt.Sprintf("GPU %d: %s", device.Index, device.Fault))
		}
	}
	return facts
}
