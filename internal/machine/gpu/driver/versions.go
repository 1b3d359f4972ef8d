//go:build linux && cgo

package driver

import (
	"cmp"
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// Versions returns those of the driver and of NVML, and the newest of CUDA that the driver runs.
func Versions() (driver, library, cuda string, err error) {
	lib := nvml.New()
	if ret := lib.Init(); ret != nvml.SUCCESS {
		return "", "", "", initError(ret)
	}
	defer func() { _ = lib.Shutdown() }()
	driver, first := lib.SystemGetDriverVersion()
	library, second := lib.SystemGetNVMLVersion()
	if ret := cmp.Or(first, second); ret != nvml.SUCCESS {
		return "", "", "", failure("read the driver's version", ret)
	}
	// NVML asks libcuda, which a container may lack.
	if number, ret := lib.SystemGetCudaDriverVersion(); ret == nvml.SUCCESS {
		cuda = fmt.Sprintf("%d.%d", number/1000, number%1000/10)
	}
	return driver, library, cuda, nil
}
