//go:build gpu

package shm_test

import (
	"testing"

	"github.com/muster/muster/transport/internal/conformance"
)

func TestConformanceOnGPU(t *testing.T) {
	conformance.Run(t, conformance.Subject{Open: open, Memory: conformance.OnGPU})
}

func TestOnlyMemoryWithoutAHandleIsStagedBetweenGPUs(t *testing.T) {
	t.Run("Plain", func(t *testing.T) { wantNote(t, fetch(t, open, conformance.OnGPU), "") })
	t.Run("Expandable", func(t *testing.T) { wantNote(t, fetch(t, open, conformance.Expandable), "CUDA IPC cannot reach") })
}
