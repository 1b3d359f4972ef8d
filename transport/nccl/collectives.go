package nccl

import (
	"context"
	"fmt"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/nccl/internal/library"
)

func (g *group) Broadcast(ctx context.Context, root int, tensors ...transport.Tensor) error {
	return inPlace(ctx, g, fmt.Sprint("a broadcast from root ", root), library.Call{Function: library.Broadcast, Rank: root}, tensors,
		func(rest []transport.Tensor) error { return g.host.Broadcast(g.life, root, rest...) })
}

func (g *group) AllReduce(ctx context.Context, reduction transport.Reduction, tensors ...transport.Tensor) error {
	return inPlace(ctx, g, fmt.Sprintf("an all-reduce (%s)", reduction), library.Call{Function: library.AllReduce, Reduction: reduction}, tensors,
		func(rest []transport.Tensor) error { return g.host.AllReduce(g.life, reduction, rest...) })
}

func (g *group) Reduce(ctx context.Context, root int, reduction transport.Reduction, tensors ...transport.Tensor) error {
	call := library.Call{Function: library.Reduce, Reduction: reduction, Rank: root}
	return inPlace(ctx, g, fmt.Sprintf("a reduce (%s) to root %d", reduction, root), call, tensors,
		func(rest []transport.Tensor) error { return g.host.Reduce(g.life, root, reduction, rest...) })
}

func (g *group) AllGather(ctx context.Context, tensors ...transport.Partition) error {
	return partitioned(ctx, g, "an all-gather", library.Call{Function: library.AllGather}, tensors,
		func(rest []transport.Partition) error { return g.host.AllGather(g.life, rest...) })
}

func (g *group) ReduceScatter(ctx context.Context, reduction transport.Reduction, tensors ...transport.Partition) error {
	call := library.Call{Function: library.ReduceScatter, Reduction: reduction}
	return partitioned(ctx, g, fmt.Sprintf("a reduce-scatter (%s)", reduction), call, tensors,
		func(rest []transport.Partition) error { return g.host.ReduceScatter(g.life, reduction, rest...) })
}

// Barrier is torch's, an all-reduce of one float32, unless the ranks meet on the host anyway.
func (g *group) Barrier(ctx context.Context) error {
	return g.run(ctx, func() error {
		if g.checked {
			return g.agree(intent{action: "a barrier"})
		}
		zero := g.comm.gpu.scratch.Pointer
		return g.onDevice([]library.Call{{
			Function: library.AllReduce, From: zero, To: zero + 4, Count: 1, DType: transport.F32, Reduction: transport.Sum,
		}}, nothing)
	})
}

func inPlace(ctx context.Context, g *group, action string, call library.Call, tensors []transport.Tensor, onHost func([]transport.Tensor) error) error {
	return collect(ctx, g, intent{action, tensors}, func(p *plan) ([]transport.Tensor, error) { return p.add(call, tensors) }, onHost)
}

func partitioned(ctx context.Context, g *group, action string, call library.Call, tensors []transport.Partition, onHost func([]transport.Partition) error) error {
	i := intent{action: action}
	for _, t := range tensors {
		i.tensors = append(i.tensors, t.Part)
	}
	return collect(ctx, g, i, func(p *plan) ([]transport.Partition, error) { return p.addPartitions(call, tensors) }, onHost)
}

// collect runs a collective: split plans its part on the GPU, and returns the rest for onHost.
func collect[T any](ctx context.Context, g *group, i intent, split func(*plan) ([]T, error), onHost func([]T) error) error {
	return g.run(ctx, func() error {
		p := &plan{group: g}
		rest, err := split(p)
		if err != nil {
			return g.fail(fmt.Errorf("%s: %w", i.action, err))
		}
		if err := p.await(); err != nil {
			return err
		}
		if g.checked {
			if err := g.agree(i); err != nil {
				return err
			}
		}
		err = g.onDevice(p.calls, func() error {
			if len(rest) == 0 {
				return nil
			}
			return g.onHost(onHost(rest))
		})
		if err != nil || !g.checked || len(p.calls) == 0 {
			return err
		}
		// The results are right only if no rank's kernel was aborted: see headStart.
		return g.onHost(g.host.Barrier(g.life))
	})
}
