package head

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/observe/metrics"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

const (
	// maxResources bounds the label, since each node may have resources of its own.
	maxResources = 32
	maxCensusAge = 10 * time.Second
)

// A census is the ledger in numbers, at one index.
type census struct {
	index   uint64
	summary *pb.Summary
	// pendingSince is in Unix nanoseconds, and 0 if nothing is pending.
	pendingSince int64
	resources    map[string]shares
}

type shares struct{ used, free, draining float64 }

// latestCensus makes a scrape free while the ledger stands still. A census of a large ledger also
// serves for fifty times as long as it took, up to maxCensusAge, so that scrapes cannot keep commits waiting.
type latestCensus struct {
	mu     sync.Mutex
	census *census
	expiry time.Time
}

func (l *latestCensus) take(of *ledger.Ledger) *census {
	l.mu.Lock()
	defer l.mu.Unlock()
	start := time.Now()
	if start.Before(l.expiry) {
		return l.census
	}
	defer func() { l.expiry = start.Add(min(50*time.Since(start), maxCensusAge)) }()
	var capacity *placement.Ledger
	draining := map[*pb.Node]bool{}
	of.View(func(s *ledger.State) {
		if l.census != nil && l.census.index == s.Index {
			return
		}
		l.census, capacity = &census{index: s.Index, summary: of.Summary(s, time.Now().UnixNano()), pendingSince: s.PendingSince(), resources: map[string]shares{}}, s.Capacity.Clone()
		for name, node := range s.Nodes {
			if node.State == pb.Node_ALIVE {
				draining[node] = s.Drains[name] != nil
			}
		}
	})
	for node, drains := range draining {
		for name, free := range capacity.Available(node.Name) {
			sum := l.census.resources[name]
			if sum.used += max(0, node.Resources[name]-free); drains {
				sum.draining += free
			} else {
				sum.free += free
			}
			l.census.resources[name] = sum
		}
	}
	return l.census
}

func (c *census) emit(m *metrics.Head, emit metrics.Emit) {
	nodes, gpus, groups, jobs := c.summary.Nodes, c.summary.Gpus, c.summary.Groups, c.summary.Jobs
	for gauge, states := range map[metrics.Gauge]map[string]uint32{
		m.Nodes:  {"alive": nodes.Alive, "draining": nodes.Draining, "dead": nodes.Dead},
		m.GPUs:   {"faulty": gpus.OutOfService},
		m.Groups: {"pending": groups.Pending, "created": groups.Created, "rescheduling": groups.Rescheduling},
		m.Jobs:   {"pending": jobs.Pending, "running": jobs.Running, "stopping": jobs.Stopping, "succeeded": jobs.Succeeded, "failed": jobs.Failed, "stopped": jobs.Stopped},
	} {
		for state, count := range states {
			emit(gauge, float64(count), state)
		}
	}
	emit(m.SimulatedGPUs, float64(gpus.Simulated))
	emit(m.DegradedJobs, float64(jobs.Degraded))
	emit(m.Waiting, float64(c.summary.WaitCount))
	var age time.Duration
	if c.pendingSince != 0 {
		age = max(0, time.Since(time.Unix(0, c.pendingSince)))
	}
	emit(m.OldestWait, age.Seconds())

	shares{gpus.Used, gpus.Free, gpus.Draining}.emit(emit, m.GPUs)
	c.resources[placement.CPU].emit(emit, m.CPUs)
	c.resources[placement.Memory].emit(emit, m.Memory)
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(c.resources)), func(name string) bool {
		return name == placement.GPU || name == placement.CPU || name == placement.Memory
	})
	for _, name := range others[:min(len(others), maxResources)] {
		c.resources[name].emit(emit, m.Resources, name)
	}
}

func (s shares) emit(emit metrics.Emit, gauge metrics.Gauge, labels ...string) {
	for state, amount := range map[string]float64{"used": s.used, "free": s.free, "draining": s.draining} {
		emit(gauge, amount, append(labels, state)...)
	}
}
