//go:build verbs && gpu

package rdmabackend

import (
	"testing"

	"github.com/muster/muster/transport/internal/conformance"
)

// Whether the memory is reached directly or staged is up to the machine.
func TestConformanceOnGPU(t *testing.T) { conform(t, twoNICs(t), conformance.OnGPU, Open) }
