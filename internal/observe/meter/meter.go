// Package meter counts what a worker's endpoints and groups move. A count costs a few atomic
// operations, and a process that moves nothing has no timer and sends nothing.
package meter

import (
	"sync"
	"sync/atomic"
	"time"
)

// Period is the longest that a count waits before it is reported.
const Period = 500 * time.Millisecond

// The kinds of transfer.
const (
	Weights    = "weights"
	KVCache    = "kvcache"
	Collective = "collective"
	Other      = "other"
)

// Kinds and Backends list all that a [Flow] can have. They bound the labels of metrics.
var (
	Kinds    = []string{Weights, KVCache, Collective, Other}
	Backends = []string{"tcp", "shm", "rdma", "nccl"}
)

// A Flow is one direction of a link or a group.
type Flow struct {
	Backend, Kind, Peer string
	Sent                bool
	// Foreign means that the peer is not Muster's, and so counts nothing.
	Foreign bool
}

// A Count is what a flow has done since its last one.
type Count struct {
	Flow
	Bytes, Operations, Failures uint64
}

// A Meter passes on the counts of its counters. A nil one counts nothing.
type Meter struct {
	report func(counts []Count, over time.Duration)
	// reporting is held through each report, so that Flush also waits for one that is under way.
	reporting sync.Mutex

	mu    sync.Mutex
	due   []*Counter
	since time.Time
	timer *time.Timer
}

// New returns a meter that gives report the counts, and the time since the first of them. Those calls do not overlap.
func New(report func(counts []Count, over time.Duration)) *Meter { return &Meter{report: report} }

// Process is the meter of the worker that this process is, if it has attached. It serves whatever has been given no other.
var Process atomic.Pointer[Meter]

// Metered is an endpoint or a group that counts what it moves.
type Metered interface {
	// UseMeter must come before anything is moved.
	UseMeter(*Meter)
}

// Bypassed is a link that can be told of bytes that went to or from its peer by another way.
type Bypassed interface {
	CountBypass(sent bool, bytes int64)
}

// Counter returns a new counter, which needs no closing.
func (m *Meter) Counter(flow Flow) *Counter {
	if m == nil {
		return nil
	}
	return &Counter{meter: m, flow: flow}
}

func (m *Meter) enqueue(c *Counter) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.due = append(m.due, c); len(m.due) == 1 {
		m.since, m.timer = time.Now(), time.AfterFunc(Period, m.Flush)
	}
}

// Flush reports all that has been counted, and waits for that.
func (m *Meter) Flush() {
	m.reporting.Lock()
	defer m.reporting.Unlock()
	m.mu.Lock()
	due, over := m.due, time.Since(m.since)
	if m.due = nil; m.timer != nil {
		m.timer.Stop()
	}
	m.mu.Unlock()

	var counts []Count
	for _, c := range due {
		c.queued.Store(false) // First, so that whatever the swaps miss queues it again.
		if count := (Count{c.flow, c.bytes.Swap(0), c.operations.Swap(0), c.failures.Swap(0)}); count != (Count{Flow: c.flow}) {
			counts = append(counts, count)
		}
	}
	if len(counts) > 0 {
		m.report(counts, over)
	}
}

// A Counter counts one flow. It is safe for concurrent use, and a nil one counts nothing.
type Counter struct {
	meter                       *Meter
	flow                        Flow
	bytes, operations, failures atomic.Uint64
	queued                      atomic.Bool
}

// Moved counts an operation that succeeded.
func (c *Counter) Moved(bytes int64) {
	if c != nil {
		c.bytes.Add(uint64(bytes))
		c.finished()
	}
}

// Failed counts an operation that did not.
func (c *Counter) Failed() {
	if c != nil {
		c.failures.Add(1)
		c.finished()
	}
}

func (c *Counter) finished() {
	c.operations.Add(1)
	if !c.queued.Load() && c.queued.CompareAndSwap(false, true) {
		c.meter.enqueue(c)
	}
}
