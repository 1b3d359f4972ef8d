package cuda

import (
	"github.com/muster/muster/internal/machine/exam"
	"github.com/muster/muster/transport/cuda/internal/driver"
)

func init() {
	exam.SurveyCUDA = func() (facts exam.CUDA) {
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
}
