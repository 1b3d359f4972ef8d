package kvcache_test

import (
	"os"
	"testing"

	"github.com/muster/muster/transport/auto"
)

func TestRandomTransfersMatchTheReferenceOverSHM(t *testing.T) {
	if os.Getenv("MUSTER_TEST_BACKEND") != "" {
		t.Skip("MUSTER_TEST_BACKEND has chosen the back end")
	}
	runProperty(t, auto.Options{Backends: []string{"shm"}}, hostMemory, hostMemory, 75)
}
