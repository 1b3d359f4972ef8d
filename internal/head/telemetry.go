package head

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/internal/pb"
)

const (
	// nodePatience is how long a round waits for the nodes.
	nodePatience = time.Second
	// roundLife is how long its result serves all who ask, so that many dashboards cost the nodes no more than one.
	roundLife    = 800 * time.Millisecond
	maxTransfers = 200
)

// rounds shares each round of queries to the nodes among those who ask. While nobody does, there are none.
type rounds struct {
	mu     sync.Mutex
	latest func() *pb.Telemetry
}

func (r *rounds) share(gather func() *pb.Telemetry) *pb.Telemetry {
	r.mu.Lock()
	if r.latest == nil {
		r.latest = sync.OnceValue(func() *pb.Telemetry {
			defer time.AfterFunc(roundLife, r.forget)
			return gather()
		})
	}
	round := r.latest
	r.mu.Unlock()
	return round()
}

func (r *rounds) forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.latest = nil
}

// GetTelemetry does not confirm the lead, which would cost a write at each poll. A deposed leader only finds the nodes silent.
func (s service) GetTelemetry(context.Context, *pb.Empty) (*pb.Telemetry, error) {
	t := s.term.Load()
	if t == nil {
		return nil, errNotLeader
	}
	return t.rounds.share(func() *pb.Telemetry {
		var nodes []string
		s.ledger.View(func(state *ledger.State) {
			for name, node := range state.Nodes {
				if node.State == pb.Node_ALIVE {
					nodes = append(nodes, name)
				}
			}
		})
		slices.Sort(nodes)
		ctx, cancel := context.WithTimeout(t.ctx, nodePatience)
		defer cancel()
		return mergeTelemetry(nodes, t.GatherTelemetry(ctx, nodes), time.Now())
	}), nil
}

func mergeTelemetry(nodes []string, answers map[string]*pb.NodeTelemetry, now time.Time) *pb.Telemetry {
	all := &pb.Telemetry{UnixNano: now.UnixNano()}
	sums := map[string][]uint64{}
	for _, node := range nodes {
		answer := answers[node]
		if answer == nil {
			all.Silent = append(all.Silent, node)
			continue
		}
		for _, reading := range answer.Gpus {
			reading.Node = node
		}
		for _, transfer := range answer.Transfers {
			transfer.Node = node
		}
		all.Gpus, all.Transfers = append(all.Gpus, answer.Gpus...), append(all.Transfers, answer.Transfers...)
		for _, series := range answer.Throughput {
			sums[series.Backend] = addSeries(sums[series.Backend], series.Bytes)
		}
	}
	for _, backend := range meter.Backends {
		if sums[backend] != nil {
			all.Throughput = append(all.Throughput, &pb.Throughput{Backend: backend, Bytes: sums[backend]})
		}
	}
	// Those that go on come first, and by size, since their order by time would change at each round.
	rest := func(t *pb.Transfer) int64 { return max(t.IdleNanos, int64(4*meter.Period)) }
	slices.SortStableFunc(all.Transfers, func(a, b *pb.Transfer) int {
		return cmp.Or(cmp.Compare(rest(a), rest(b)), cmp.Compare(b.Flow.GetBytes(), a.Flow.GetBytes()))
	})
	all.Transfers = all.Transfers[:min(len(all.Transfers), maxTransfers)]
	return all
}

// addSeries adds two that end at the same second, in the longer one's memory.
func addSeries(a, b []uint64) []uint64 {
	if len(a) < len(b) {
		a, b = b, a
	}
	for i, bytes := range b {
		a[len(a)-len(b)+i] += bytes
	}
	return a
}
