//go:build nccl

package nccl_test

import (
	"cmp"
	"context"
	"testing"

	"github.com/muster/muster/internal/cuda/cudatest"
	"github.com/muster/muster/internal/testkit/nccltest"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/transport/internal/grouptest"
	"github.com/muster/muster/transport/nccl"
)

func subject(options nccl.Options, sizes ...int) grouptest.Subject {
	return grouptest.Subject{
		Join: func(ctx context.Context, config collective.Config, _ int) (transport.Group, error) {
			host, err := collective.Join(ctx, config)
			if err != nil {
				return nil, err
			}
			return nccl.New(ctx, host, options)
		},
		Backend: "nccl", Sizes: sizes, GPU: func(int) int { return *cmp.Or(options.GPU, new(0)) }, Env: nccltest.Env,
		Reduces:         func(_ transport.Reduction, d transport.DType) bool { return d != transport.I16 && d != transport.U16 },
		ChecksAgreement: !options.Unchecked, ChecksMessages: !options.Unchecked,
	}
}

func TestConformance(t *testing.T) {
	sizes := []int{2} // Processes take turns on a real GPU, which is slow.
	if cudatest.IsDouble(cudatest.Open(t, 0)) {
		sizes = []int{1, 2, 3}
	}
	grouptest.Run(t, subject(nccl.Options{}, sizes...))
}
