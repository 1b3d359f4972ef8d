//go:build nccl && double

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"
)

// The demo's modes for real GPUs, on the test doubles of CUDA, NVML and NCCL.
func TestDemoOnGPUs(t *testing.T) {
	const (
		labelled = `The GPUs are TEST DOUBLES`
		prefill  = `weights to prefill.* over shm in`
		overNCCL = `weights to decode rank 0.* over nccl in(.*\n)+.*weights to decode rank 1.* over nccl in` // Other nodes' lines may come between.
	)
	for name, c := range map[string]struct {
		env, flags string
		want       []string
	}{
		"four": {"MUSTER_DOUBLE_GPUS=4", "", []string{labelled, prefill, overNCCL, `node c on \S+ with GPU 2, .*; GPU 3, `, `decode 1\] tensors are on GPU-\S+0[23],`}},
		"four of six": {"MUSTER_DOUBLE_GPUS=6 CUDA_VISIBLE_DEVICES=5,3,1,2", "", []string{
			labelled, prefill, overNCCL, `node a on \S+ with GPU 5, [^;]*\n.*node b on \S+ with GPU 3, [^;]*\n.*node c on \S+ with GPU 1, .*; GPU 2, `,
		}},
		"one":             {"MUSTER_DOUBLE_GPUS=1", "-one-gpu", []string{labelled, prefill, overNCCL, `All nodes share one GPU`}},
		"without libnccl": {"MUSTER_DOUBLE_GPUS=4 MUSTER_NCCL_LIBRARY=/no/libnccl.so.2", "", []string{labelled, `There is no NCCL.*/no/libnccl`, `NCCL is not used`, `weights to decode rank 1.* over shm in`}},
		"three":           {"MUSTER_DOUBLE_GPUS=4 CUDA_VISIBLE_DEVICES=0,1,2", "", []string{`The GPUs are simulated`, `weights to decode rank 1.* over shm in`}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t).with("LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")).with(strings.Fields(c.env)...)
			out := m.start("demo "+c.flags+" -bin", bin, "-model", m.model()).exits(0, append(c.want, `request-1 arrived, and all \d+ bytes`)...).Output()
			if n := strings.Count(out, fmt.Sprintf("weights sha256=%x\n", sha256.Sum256([]byte("1st second")))); n != 3 {
				t.Errorf("%d receivers printed the right digest", n)
			}
			m.isTidy()
		})
	}
}

func TestDemoOnGPUsNeedsOneToShare(t *testing.T) {
	newMachine(t).with("CUDA_VISIBLE_DEVICES=").start("demo -one-gpu -bin", bin).exits(1, "-one-gpu needs a GPU")
}
