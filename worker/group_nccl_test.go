//go:build nccl

package worker_test

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/cuda/cudatest"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/nccl"
	"github.com/muster/muster/worker"
)

// With one GPU, the group has one rank.
func TestMembersWithGPUsOfTheirOwnGetNCCL(t *testing.T) {
	pool, log := claimingGPUs(t, "GPU-a", "GPU-b")
	count, err := cuda.Count()
	if err != nil {
		t.Fatal(err)
	}
	pool = pool[:min(count, 2)]
	var all sync.WaitGroup
	for rank, w := range pool {
		memory := cudatest.Alloc(t, cudatest.Open(t, rank), 1)
		cudatest.Write(t, memory, []byte{7})
		all.Go(func() {
			g, err := w.JoinGroup(t.Context(), "g", membersOf(pool...), worker.WithNCCL(nccl.Options{GPU: new(rank)}))
			if err != nil {
				t.Error(err)
				return
			}
			err = g.AllReduce(t.Context(), transport.Sum, transport.Tensor{Memory: transport.Memory{Device: &memory}, DType: transport.U8})
			if sum := cudatest.Read(t, memory)[0]; err != nil || g.Backend() != "nccl" || int(sum) != 7*len(pool) {
				t.Errorf("the sum over %s is %d (%v)", g.Backend(), sum, err)
			}
			if w.Close(); !errors.Is(g.Err(), transport.ErrClosed) {
				t.Errorf("the group outlived its worker, with %v", g.Err())
			}
		})
	}
	if all.Wait(); strings.Contains(log(), "nccl is not used") {
		t.Error(log())
	}
}
