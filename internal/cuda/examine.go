package cuda

import (
	"github.com/muster/muster/internal/cuda/internal/driver"
	"github.com/muster/muster/internal/machine/exam"
)

// Survey describes what this process sees of the driver and the GPUs.
func Survey() (facts exam.CUDA) {
	var err error
	if facts.GPUs, err = Count(); err != nil {
		facts.Error = err.Error()
	}
	for ordinal := range facts.GPUs {
		if driver.HasDMABuf(ordinal) {
			facts.DMABuf++
		}
	}
	return facts
}
