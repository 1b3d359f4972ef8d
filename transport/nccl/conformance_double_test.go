//go:build nccl && double

package nccl_test

import (
	"fmt"
	"testing"

	"github.com/muster/muster/internal/testkit/nccltest"
	"github.com/muster/muster/transport/internal/grouptest"
	"github.com/muster/muster/transport/nccl"
)

func TestConformanceUnchecked(t *testing.T) {
	t.Parallel()
	grouptest.Run(t, subject(nccl.Options{Unchecked: true}, 3))
}

func TestConformanceOfHostTensors(t *testing.T) {
	t.Parallel()
	s := subject(nccl.Options{}, 2)
	s.GPU, s.Reduces = nil, nil
	grouptest.Run(t, s)
}

// Here each rank has its own GPU, which is not its first, and NCCL reports a lost peer as an error of its own.
func TestConformanceWithNetworkErrors(t *testing.T) {
	t.Parallel()
	s := subject(nccl.Options{GPU: new(1)}, 3)
	s.Env = func(process int) []string {
		return append(nccltest.Env(0), "MUSTER_DOUBLE_REMOTE_ERRORS=1", "MUSTER_DOUBLE_GPUS=8", fmt.Sprint("CUDA_VISIBLE_DEVICES=7,", process))
	}
	grouptest.Run(t, s)
}
