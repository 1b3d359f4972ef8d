//go:build !linux || !cgo

package driver

import (
	"fmt"

	"github.com/muster/muster/internal/machine/gpu"
)

var errAbsent = fmt.Errorf("%w: only a Linux build with cgo can load one", ErrNoDriver)

func discoverInstalled(Config) (gpu.Machine, error) { return gpu.Machine{}, errAbsent }

// Versions reports that this build has no NVML.
func Versions() (driver, library, cuda string, err error) { return "", "", "", errAbsent }
