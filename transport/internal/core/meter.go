package core

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/transport"
)

// counters are a link's. They are nil outside a worker.
type counters struct {
	received, sent *meter.Counter
	// notices says that those carry data, as a collective's small tensors do.
	notices bool
}

// UseMeter implements [meter.Metered].
func (e *endpoint) UseMeter(m *meter.Meter) { e.meter.Store(m) }

// newCounters needs the back end to have been chosen.
func (l *link) newCounters(service string) counters {
	m := cmp.Or(l.endpoint.meter.Load(), meter.Process.Load())
	flow := meter.Flow{Backend: l.Backend(), Kind: kindOf(service), Peer: cmp.Or(l.peer.Name, l.peer.String())}
	received := m.Counter(flow)
	flow.Sent = true
	return counters{received, m.Counter(flow), flow.Kind == meter.Collective}
}

// CountBypass implements [meter.Bypassed].
func (l *link) CountBypass(sent bool, bytes int64) {
	if sent {
		l.counters.sent.Moved(bytes)
	} else {
		l.counters.received.Moved(bytes)
	}
}

// kindOf goes by the names that the engines give their services.
func kindOf(service string) string {
	switch name, _, _ := strings.Cut(service, "/"); name {
	case "weights":
		return meter.Weights
	case "kvcache":
		return meter.KVCache
	case "muster.group":
		return meter.Collective
	}
	return meter.Other
}

// countRead does not hold it against a read that its own process gave it up.
func (c counters) countRead(bytes int64, err error) {
	if err == nil {
		c.received.Moved(bytes)
	} else if !errors.Is(err, context.Canceled) && !errors.Is(err, transport.ErrClosed) {
		c.received.Failed()
	}
}
