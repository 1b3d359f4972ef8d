//go:build gpu

package collective_test

import (
	"testing"

	"github.com/muster/muster/transport/internal/grouptest"
)

func TestConformanceOfDeviceMemory(t *testing.T) {
	s := subject("shm", 1, 3)
	s.GPU = func(int) int { return 0 }
	grouptest.Run(t, s)
}
