//go:build gpu

package tcp_test

import (
	"testing"

	"github.com/muster/muster/transport/internal/conformance"
	"github.com/muster/muster/transport/tcp"
)

func TestConformanceOnGPU(t *testing.T) {
	conformance.Run(t, conformance.Subject{Open: tcp.Open, Memory: conformance.OnGPU})
}
