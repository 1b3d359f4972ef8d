package main

import (
	"context"
	"os"
	"regexp"
	"time"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/transport/nccl"
)

const rankRole = "rank"

// A seat is the first order to a rank of a broadcast, be it Muster's or torch_broadcast.py.
type seat struct {
	Rank, GPU       int
	Size            int64
	Master, Library string
	Key             []byte
}

// A carrier is a rank's answer to its seat: what its group runs on.
type carrier struct{ Backend, Library string }

var mappedNCCL = regexp.MustCompile(`/.*/libnccl\.so.*`)

// loadedNCCL is the library that this process has mapped, or empty if that cannot be told.
func loadedNCCL() string {
	maps, _ := os.ReadFile("/proc/self/maps")
	return string(mappedNCCL.Find(maps))
}

// serveRank is Muster's rank of a broadcast. It takes the steps of torch_broadcast.py, and answers each round with its seconds.
func serveRank(from parent) error {
	ctx := context.Background() // The parent has the time limit, and ends this process.
	var s seat
	if err := from.orders.Decode(&s); err != nil {
		return err
	}
	gpu, err := cuda.Open(s.GPU)
	if err != nil {
		return err
	}
	memory, err := gpu.Alloc(s.Size)
	if err != nil {
		return err
	}
	defer func() { _ = gpu.Free(memory) }()
	host, err := collective.Join(ctx, collective.Config{Master: s.Master, Rank: s.Rank, Size: 2, Key: s.Key})
	if err != nil {
		return err
	}
	group, err := nccl.New(ctx, host, nccl.Options{GPU: new(s.GPU), Library: s.Library})
	if err != nil {
		host.Close()
		return err
	}
	defer group.Close()

	b, tensor := bench{gpu: gpu}, transport.Tensor{Memory: transport.Memory{Device: &memory}, DType: transport.I64}
	return from.follow(carrier{group.Backend(), loadedNCCL()}, func(round int) (any, error) {
		if s.Rank == 0 {
			if err := b.write(tensor.Memory, patternOf(round)); err != nil {
				return nil, err
			}
		}
		if err := group.Barrier(ctx); err != nil {
			return nil, err
		}
		start := time.Now()
		if err := group.Broadcast(ctx, 0, tensor); err != nil {
			return nil, err
		}
		took := time.Since(start)
		// A rank that went on to verify would take a shared GPU from one whose clock still runs.
		if err := group.Barrier(ctx); err != nil {
			return nil, err
		}
		return took.Seconds(), b.verify(tensor.Memory, patternOf(round))
	})
}
