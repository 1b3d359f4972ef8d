// Package traffic keeps what a node's workers report of their transfers: the recent ones, and the throughput.
package traffic

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/internal/pb"
)

const (
	// Seconds is the length of a series of throughput.
	Seconds = 120
	// lag is how many seconds a series ends before now, so that all reports about its last one are in.
	lag = 2
	// pause is how long a flow may rest and still be the same transfer, and memory how long one is listed after that.
	pause, memory = 10 * time.Second, 10 * time.Minute
	// A node keeps more transfers than it lists, so that a busy one does not forget those that go on.
	maxKept, maxListed = 1024, 32
	maxPeer            = 800
	// rateWindow is about how far back a transfer's rate looks.
	rateWindow = 3 * time.Second
)

// A Log is safe for concurrent use. Its zero value is empty.
type Log struct {
	mu        sync.Mutex
	transfers map[key]*transfer
	series    map[string]*series
}

type key struct {
	group, role, backend, kind, peer string
	instance, rank                   uint32
	sent                             bool
}

type transfer struct {
	flow        *pb.Flow
	first, last time.Time
	rate        float64
}

// Check says why a flow is not one that a worker would report.
func Check(flow *pb.Flow) error {
	if !slices.Contains(meter.Backends, flow.Backend) || !slices.Contains(meter.Kinds, flow.Kind) || len(flow.Peer) > maxPeer {
		return fmt.Errorf("a flow of %.32q over %.32q with %.32q is not known to this node", flow.Kind, flow.Backend, flow.Peer)
	}
	return nil
}

// Add takes a flow that has passed Check, and that was counted over a time that ends now.
func (l *Log) Add(worker *pb.WorkerOrder, flow *pb.Flow, over time.Duration, now time.Time) {
	if flow.Sent && !flow.Foreign {
		return // Its receiver lists it.
	}
	over = min(max(over, time.Microsecond), Seconds*time.Second)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.transfers == nil {
		l.transfers, l.series = map[key]*transfer{}, map[string]*series{}
	}
	if l.series[flow.Backend] == nil {
		l.series[flow.Backend] = &series{}
	}
	l.series[flow.Backend].add(flow.Bytes, now.Add(-over), now)

	k := key{worker.Id.Group, worker.Role, flow.Backend, flow.Kind, flow.Peer, worker.Instance, worker.Rank, flow.Sent}
	t := l.transfers[k]
	if t == nil || now.Sub(t.last) > pause+over {
		if t == nil && len(l.transfers) >= maxKept {
			for _, old := range l.latest()[maxKept/2:] {
				delete(l.transfers, old)
			}
		}
		l.transfers[k] = &transfer{flow: proto.CloneOf(flow), first: now.Add(-over), last: now, rate: float64(flow.Bytes) / over.Seconds()}
		return
	}
	t.flow.Bytes, t.flow.Operations, t.flow.Failures = t.flow.Bytes+flow.Bytes, t.flow.Operations+flow.Operations, t.flow.Failures+flow.Failures
	past, since := min(t.last.Sub(t.first), rateWindow).Seconds(), max(now.Sub(t.last), 0).Seconds()
	t.rate, t.last = (t.rate*past+float64(flow.Bytes))/(past+since), now
}

func (l *Log) latest() []key {
	return slices.SortedFunc(maps.Keys(l.transfers), func(a, b key) int {
		return cmp.Or(l.transfers[b].last.Compare(l.transfers[a].last), cmp.Compare(a.peer, b.peer))
	})
}

// Recent returns the latest transfers, and the throughput of each back end that has any.
func (l *Log) Recent(now time.Time) (transfers []*pb.Transfer, throughput []*pb.Throughput) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.transfers, func(_ key, t *transfer) bool { return now.Sub(t.last) > memory })
	for _, k := range l.latest()[:min(len(l.transfers), maxListed)] {
		t := l.transfers[k]
		transfers = append(transfers, &pb.Transfer{
			Group: k.group, Role: k.role, Instance: k.instance, Rank: k.rank, Flow: proto.CloneOf(t.flow),
			DurationNanos: int64(t.last.Sub(t.first)), IdleNanos: int64(now.Sub(t.last)), BytesPerSecond: t.rate,
		})
	}
	for _, backend := range slices.Sorted(maps.Keys(l.series)) {
		if bytes := l.series[backend].before(now.Unix() - lag + 1); slices.Max(bytes) > 0 {
			throughput = append(throughput, &pb.Throughput{Backend: backend, Bytes: bytes})
		}
	}
	return transfers, throughput
}
