package shm_test

import (
	"testing"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/conformance"
	"github.com/muster/muster/transport/shm"
)

func open(config transport.Config) (transport.Endpoint, error) {
	return shm.Open(config, shm.Options{})
}

func TestConformance(t *testing.T) {
	for name, memory := range map[string]conformance.Memory{"Plain": conformance.Plain, "Allocated": conformance.Allocated} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conformance.Run(t, conformance.Subject{Open: open, Memory: memory})
		})
	}
}
