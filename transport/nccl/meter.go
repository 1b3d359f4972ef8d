package nccl

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/nccl/internal/library"
)

// UseMeter implements [meter.Metered].
func (g *group) UseMeter(m *meter.Meter) {
	flow := meter.Flow{Backend: g.Backend(), Kind: meter.Collective, Peer: fmt.Sprintf("a group of %d", g.size), Foreign: g.host == nil}
	g.received = m.Counter(flow)
	flow.Sent = true
	g.sent = m.Counter(flow)
}

// count goes by the tensors that a rank gives and gets, since NCCL does not say what its algorithm moves.
func (g *group) count(calls []library.Call, err error) {
	var sent, received int64
	for _, call := range calls {
		gives, gets := shares(call, g.rank, g.size)
		bytes := call.Count * int64(call.DType.Bits()) / 8
		sent, received = sent+gives*bytes, received+gets*bytes
	}
	note := func(counter *meter.Counter, bytes int64) {
		switch {
		case bytes == 0:
		case err == nil:
			counter.Moved(bytes)
		case !errors.Is(err, context.Canceled) && !errors.Is(err, transport.ErrClosed):
			counter.Failed()
		}
	}
	note(g.sent, sent)
	note(g.received, received)
}

// shares returns how many times its Count a call takes from a rank, and brings to it.
func shares(call library.Call, rank, size int) (gives, gets int64) {
	root := call.Rank == rank
	switch f := call.Function; {
	case f == library.AllReduce:
		return 1, 1
	case f == library.AllGather:
		return 1, int64(size - 1)
	case f == library.ReduceScatter:
		return int64(size - 1), 1
	case f == library.Send, f == library.Broadcast && root, f == library.Reduce && !root:
		return 1, 0
	}
	return 0, 1
}
