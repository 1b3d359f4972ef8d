//go:build gpu

package shm_test

import (
	"testing"

	"github.com/muster/muster/internal/cuda/cudatest"
	"github.com/muster/muster/transport/internal/conformance"
)

func TestConformanceOnGPU(t *testing.T) {
	conformance.Run(t, conformance.Subject{Open: open, Memory: conformance.OnGPU})
}

func TestOnlyMemoryWithoutAHandleIsStagedBetweenGPUs(t *testing.T) {
	t.Run("Plain", func(t *testing.T) { wantNote(t, fetch(t, open, conformance.OnGPU), "") })
	t.Run("Expandable", func(t *testing.T) { wantNote(t, fetch(t, open, conformance.Expandable), "CUDA IPC cannot reach") })
}

// A driver refuses a new allocation while a freed one at its address is still mapped here, which passes.
func TestAHandleThatFailedToOpenIsTriedAgain(t *testing.T) {
	if !cudatest.IsDouble(cudatest.Open(t, 0)) {
		t.Skip("only the double can be told to refuse a handle")
	}
	t.Setenv("MUSTER_DOUBLE_IPC", "0")
	visit := fetch(t, open, conformance.OnGPU)
	wantNote(t, visit, "CUDA IPC cannot reach")

	t.Setenv("MUSTER_DOUBLE_IPC", "1")
	before := mapped(t, "memfd:libcuda-double")
	if err := visit.Fetch(); err != nil || mapped(t, "memfd:libcuda-double") == before {
		t.Errorf("the next read did not map the memory (%v)", err)
	}
}
