package weights

import (
	"slices"
	"sync"

	"github.com/muster/muster/internal/pb/datapb"
)

// A tracker tells each receiver of a publication where to read from. In each lane, the machines form a
// chain behind the publisher, and the receivers on a machine a chain behind its first. A parent has
// always joined before its child, so no receiver waits for itself. It is safe for concurrent use.
type tracker struct {
	mu    sync.Mutex
	lanes map[uint64][]*member // In the order in which they joined.
}

// A member stays listed after its link has ended, since a receiver that has finished is the best of parents.
type member struct {
	*datapb.WeightsJoin
	parent *member
	failed bool
}

// join returns a receiver's parent, or nil for the publishing ranks.
// If it has asked before in this attempt, its last parent has failed.
func (t *tracker) join(request *datapb.WeightsJoin) *datapb.WeightsServer {
	t.mu.Lock()
	defer t.mu.Unlock()
	lane := t.lanes[request.Lane]
	at := slices.IndexFunc(lane, func(m *member) bool { return m.Receiver == request.Receiver })
	if at >= 0 && lane[at].Relay.GetService() != request.Relay.GetService() {
		lane, at = slices.Delete(lane, at, at+1), -1
	}
	if at < 0 {
		lane, at = append(lane, &member{WeightsJoin: request}), len(lane)
	}
	if t.lanes == nil {
		t.lanes = map[uint64][]*member{}
	}
	t.lanes[request.Lane] = lane

	m := lane[at]
	if m.parent != nil {
		m.parent.failed = true
	}
	if m.parent = m.choose(lane[:at]); m.parent == nil {
		return nil
	}
	return m.parent.Relay
}

func (m *member) choose(earlier []*member) *member {
	var neighbour, tail *member
	reached := map[string]bool{}
	for _, other := range earlier {
		machine := other.Relay.GetMachine()
		if other.failed || other.Relay.GetHostPort() == "" {
			continue
		}
		if machine == m.Relay.GetMachine() {
			neighbour = other
		}
		// Those on a publisher's machine would share its link with whoever reads from the publisher.
		if !reached[machine] && !other.SameMachine {
			reached[machine], tail = true, other
		}
	}
	switch {
	case m.Direct:
		return nil
	case neighbour != nil || m.SameMachine:
		return neighbour
	}
	return tail
}
