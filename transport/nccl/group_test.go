//go:build nccl

package nccl_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/muster/muster/internal/cuda/cudatest"
	"github.com/muster/muster/internal/testkit/nccltest"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/transport/nccl"
)

// onGPU returns a tensor of bytes on GPU 0.
func onGPU(t *testing.T, data ...byte) transport.Tensor {
	t.Helper()
	memory := cudatest.Alloc(t, cudatest.Open(t, 0), int64(len(data)))
	cudatest.Write(t, memory, data)
	return transport.Tensor{Memory: transport.Memory{Device: &memory}, DType: transport.U8}
}

func onHost(data ...byte) transport.Tensor {
	return transport.HostTensor(transport.U8, data)
}

func holds(t *testing.T, tensor transport.Tensor, want ...byte) {
	t.Helper()
	got := tensor.Host
	if tensor.Device != nil {
		got = cudatest.Read(t, *tensor.Device)
	}
	if !bytes.Equal(got, want) {
		t.Errorf("the tensor holds %v, want %v", got, want)
	}
}

func TestASharedGPUIsRefused(t *testing.T) {
	nccltest.Run(t, 2, func(t *testing.T, config collective.Config) {
		os.Unsetenv("NCCL_HOSTID")
		turnedDown(t, config, nccl.Options{}, 1, nccl.ErrSharedGPU, "ranks 0-1", cudatest.Open(t, 0).UUID())
	})
}

func TestAListMayMixHostAndGPU(t *testing.T) {
	nccltest.Run(t, 2, func(t *testing.T, config collective.Config) {
		rank := byte(config.Rank)
		list := []transport.Tensor{onGPU(t, 1+rank), onHost(10 + rank), onGPU(t, 100+rank)}
		group := nccltest.Join(t, config)
		must(t, group.AllReduce(t.Context(), transport.Sum, list...))
		holds(t, list[0], 3)
		holds(t, list[1], 21)
		holds(t, list[2], 201)

		if rank == 0 {
			must(t, group.Send(t.Context(), 1, list[1], list[2]))
		} else {
			list[1].Host[0] = 0
			must(t, group.Receive(t.Context(), 0, list[1], list[0]))
			holds(t, list[0], 201)
			holds(t, list[1], 21)
		}
		blamed(t, group.Broadcast(t.Context(), 0, list[rank]), 1, transport.ErrDisagree, "U8 on the host", "U8 on the GPU")
	})
}

func TestAContextEndsACallThatWaitsForAStream(t *testing.T) {
	nccltest.Run(t, 2, func(t *testing.T, config collective.Config) {
		tensor, stream := onGPU(t, 7), cudatest.Stream(t, cudatest.Open(t, 0))
		group := nccltest.Join(t, config)
		ctx := t.Context()
		if config.Rank == 1 {
			cudatest.Hold(t, stream.After())
			tensor.After = stream.After()
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, 100*time.Millisecond, errors.New("the step is late"))
			defer cancel()
		}
		blamed(t, group.AllReduce(ctx, transport.Sum, tensor), 1, transport.ErrAborted, "deadline exceeded", "the step is late")
		holds(t, tensor, 7)
	})
}

func TestTwoGroupsShareAGPU(t *testing.T) {
	nccltest.Run(t, 2, func(t *testing.T, config collective.Config) {
		tensors := []transport.Tensor{onGPU(t, 1), onGPU(t, 3)}
		groups := []transport.Group{nccltest.Join(t, config), nccltest.Join(t, config)}
		for _, group := range groups { // A first call allocates, which may wait for the whole GPU.
			must(t, group.Broadcast(t.Context(), 0, tensors...))
			must(t, group.AllReduce(t.Context(), transport.Max, tensors...))
		}
		// The ranks begin the two calls in opposite orders.
		first, waiting := config.Rank, make(chan error)
		go func() { waiting <- groups[first].AllReduce(t.Context(), transport.Sum, tensors[first]) }()
		must(t, groups[1-first].AllReduce(t.Context(), transport.Sum, tensors[1-first]))
		must(t, <-waiting)
		holds(t, tensors[0], 2)
		holds(t, tensors[1], 6)
	})
}
