package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/testkit/nccltest"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/nccl"
	"github.com/muster/muster/transport/store"
)

// rampLength is COUNT in torch_rank.py.
const rampLength = 1 << 18

func (m *machine) torchGroups(ctx context.Context) {
	for rank := range 2 {
		name := fmt.Sprintf("Go as rank %d in a group with torch", rank)
		if m.python.Unfit != "" {
			m.add(notRun, name, m.python.Unfit)
			continue
		}
		m.run(ctx, name, func(ctx context.Context) (string, error) {
			return fmt.Sprintf("torch %s, both with %s", m.python.Torch, m.python.Library), m.torchGroup(ctx, rank)
		})
	}
}

// listenStore hosts a store, as a node does, which keeps torch's own from listening on every interface.
func listenStore() (*store.Server, error) {
	return store.Listen("127.0.0.1:0", store.Config{Allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}})
}

func (m *machine) torchGroup(ctx context.Context, rank int) error {
	server, err := listenStore()
	if err != nil {
		return err
	}
	defer server.Close()
	client, err := store.Dial(ctx, server.Addr().String())
	if err != nil {
		return err
	}
	defer client.Close()

	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error {
		variables := append(nccltest.Env(1), "MASTER_ADDR=127.0.0.1", fmt.Sprint("MASTER_PORT=", server.Addr().Port()),
			fmt.Sprint("RANK=", 1-rank), "WORLD_SIZE=2", "TORCHELASTIC_USE_AGENT_STORE=True")
		_, err := execute(ctx, "env", append(variables, m.interpreter, "-c", torchRank)...)
		return err
	})
	both.Go(func() error {
		memory, err := m.gpu.Alloc(2 * 4 * rampLength)
		if err != nil {
			return err
		}
		defer func() { _ = m.gpu.Free(memory) }()
		group, err := nccl.JoinTorch(ctx, client, nccl.Foreign{Rank: rank, Size: 2}, nccl.Options{Library: m.python.Library})
		if err != nil {
			return err
		}
		defer group.Close()
		return m.takePart(ctx, group, memory)
	})
	return both.Wait()
}

func ramp(factor int) (data []byte) {
	for i := range rampLength {
		data = binary.NativeEndian.AppendUint32(data, math.Float32bits(float32(i*factor)))
	}
	return data
}

// takePart makes the calls of torch_rank.py. Each starts from this rank's ramp, and must leave one of some factor.
func (m *machine) takePart(ctx context.Context, group transport.Group, memory transport.DeviceMemory) error {
	half := func(i int) transport.Tensor {
		at := transport.DeviceMemory{Pointer: memory.Pointer + uintptr(i*4*rampLength), Size: 4 * rampLength}
		return transport.Tensor{Memory: transport.Memory{Device: &at}, DType: transport.F32}
	}
	result, sent, own, other := half(0), half(1), group.Rank()+1, 1-group.Rank()
	message := func(t transport.Tensor) []transport.Message {
		return []transport.Message{{Rank: other, Tensors: []transport.Tensor{t}}}
	}
	for _, step := range []struct {
		name   string
		factor int
		call   func() error
	}{
		{"the first barrier", own, func() error { return group.Barrier(ctx) }},
		{"a broadcast from rank 0", 1, func() error { return group.Broadcast(ctx, 0, result) }},
		{"a broadcast from rank 1", 2, func() error { return group.Broadcast(ctx, 1, result) }},
		{"an all-reduce", 3, func() error { return group.AllReduce(ctx, transport.Sum, result) }},
		{"an exchange", other + 1, func() error { return group.Exchange(ctx, message(sent), message(result)) }},
		{"the last barrier", own, func() error { return group.Barrier(ctx) }},
	} {
		got := make([]byte, result.Size())
		err := m.gpu.Upload(memory, bytes.Repeat(ramp(own), 2))
		if err == nil {
			err = step.call()
		}
		if err == nil {
			err = m.gpu.Download(got, *result.Device)
		}
		if err == nil && !bytes.Equal(got, ramp(step.factor)) {
			err = errWrongBytes
		}
		if err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
	}
	return nil
}
