package collective_test

import (
	"testing"

	"github.com/muster/muster/transport/internal/grouptest"
)

func TestConformanceOverSHM(t *testing.T) {
	t.Parallel()
	grouptest.Run(t, subject("shm", 1, 3))
}
