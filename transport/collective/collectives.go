package collective

import (
	"cmp"
	"context"
	"slices"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

const barrier = "barrier"

func collective(operation string, tensors []transport.Tensor) *call {
	return &call{operation: operation, collective: true, tensors: tensors}
}

func (g *group) Barrier(ctx context.Context) error {
	return g.run(ctx, collective(barrier, nil), nil, func(ctx context.Context) error {
		_, err := g.meet(ctx, terms(barrier, nil, "", nil), load{})
		return err
	})
}

func (g *group) Broadcast(ctx context.Context, root int, tensors ...transport.Tensor) error {
	c := collective("broadcast", tensors)
	return g.run(ctx, c, cmp.Or(g.checkRank("root", root), checkTensors(tensors)), func(ctx context.Context) error {
		t, f := terms(c.operation, new(int32(root)), "", tensors), flatten(tensors, 1)
		if f.size > maxSmall {
			return g.circle(ctx, t, g.broadcastRoute(root, f))
		}
		bytes := func(first, end int) int64 {
			if first <= root && root < end {
				return f.size
			}
			return 0
		}
		if g.rank == root {
			_, err := g.gather(ctx, t, f, bytes)
			return err
		}
		data, err := g.gather(ctx, t, flat{}, bytes)
		if err != nil {
			return err
		}
		return f.unpack(data, 0)
	})
}

func (g *group) AllGather(ctx context.Context, tensors ...transport.Partition) error {
	wholes, parts, refusal := g.split(tensors)
	c := collective("all-gather", slices.Concat(wholes, parts))
	return g.run(ctx, c, refusal, func(ctx context.Context) error {
		t, whole, part := terms(c.operation, nil, "", parts), flatten(wholes, g.size), flatten(parts, 1)
		if part.size*int64(g.size) > maxSmall {
			return g.circle(ctx, t, g.allGatherRoute(whole, part))
		}
		data, err := g.gather(ctx, t, part, func(first, end int) int64 { return int64(end-first) * part.size })
		for rank := 0; rank < g.size && err == nil; rank++ {
			err = whole.of(rank).unpack(data[int64(rank)*part.size:][:part.size], 0)
		}
		return err
	})
}

func (g *group) AllReduce(ctx context.Context, reduction transport.Reduction, tensors ...transport.Tensor) error {
	c := collective("all-reduce", tensors)
	return g.run(ctx, c, cmp.Or(checkReduction(reduction, tensors), checkApart(tensors)), func(ctx context.Context) error {
		t, f := terms(c.operation, nil, reduction, tensors), flatten(tensors, 1)
		if f.size > maxSmall {
			return g.circle(ctx, t, g.allReduceRoute(f))
		}
		return g.combine(ctx, t, f, f)
	})
}

func (g *group) Reduce(ctx context.Context, root int, reduction transport.Reduction, tensors ...transport.Tensor) error {
	c := collective("reduce", tensors)
	return g.run(ctx, c, cmp.Or(g.checkRank("root", root), checkReduction(reduction, tensors), checkApart(tensors)), func(ctx context.Context) error {
		t, f := terms(c.operation, new(int32(root)), reduction, tensors), flatten(tensors, 1)
		if f.size > maxSmall {
			return g.circle(ctx, t, g.reduceRoute(root, f))
		}
		return g.combine(ctx, t, f, f)
	})
}

func (g *group) ReduceScatter(ctx context.Context, reduction transport.Reduction, tensors ...transport.Partition) error {
	wholes, parts, refusal := g.split(tensors)
	c := collective("reduce-scatter", slices.Concat(wholes, parts))
	return g.run(ctx, c, cmp.Or(refusal, checkReduction(reduction, parts), checkApart(parts)), func(ctx context.Context) error {
		t, whole, part := terms(c.operation, nil, reduction, parts), flatten(wholes, g.size), flatten(parts, 1)
		if part.size*int64(g.size) > maxSmall {
			return g.circle(ctx, t, g.reduceScatterRoute(whole, part))
		}
		return g.combine(ctx, t, whole, part)
	})
}

// gather is a small call that returns the ranks' data end to end, in staging memory.
func (g *group) gather(ctx context.Context, t *datapb.GroupCall, mine flat, bytes func(first, end int) int64) ([]byte, error) {
	scratch := g.staging.scratch(0)
	if err := mine.pack(scratch[:mine.size], 0); err != nil {
		return nil, err
	}
	data, err := g.meet(ctx, t, load{data: scratch[:mine.size], bytes: bytes, merge: func(data, child []byte) []byte { return append(data, child...) }})
	return append(scratch[:0], data...), err
}

// combine is a small call that reduces all shares of mine, and keeps this rank's, or the only one.
func (g *group) combine(ctx context.Context, t *datapb.GroupCall, mine, result flat) error {
	scratch, reduction := g.staging.scratch(0), transport.Reduction(t.Reduction)
	share := func(data []byte, i int64) []byte { return data[i*mine.size:][:mine.size] }
	for i := range mine.shares {
		if err := mine.of(int(i)).pack(share(scratch, i), 0); err != nil {
			return err
		}
	}
	bytes := func(int, int) int64 { return mine.shares * mine.size }
	data, err := g.meet(ctx, t, load{data: scratch[:mine.shares*mine.size], bytes: bytes, only: t.Root, merge: func(data, child []byte) []byte {
		for i := range mine.shares {
			mine.fold(share(data, i), share(child, i), 0, reduction)
		}
		return data
	}})
	if err != nil || t.Root != nil && int(*t.Root) != g.rank {
		return err
	}
	kept := scratch[:copy(scratch, share(data, int64(g.rank)%mine.shares))]
	result.finish(kept, 0, reduction, g.size)
	return result.unpack(kept, 0)
}
