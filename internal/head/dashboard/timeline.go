package dashboard

import (
	"context"
	"slices"
	"sync"

	"github.com/muster/muster/client"
)

// The page has so many of the latest events of the cluster, and of its selection.
const (
	clusterEvents   = 200
	selectionEvents = 100
)

// An event's serial tells it from the others of its log entry.
type event struct {
	Serial int `json:"serial"`
	client.Event
}

// A timeline keeps the latest events.
type timeline struct {
	limit int

	mu     sync.Mutex
	events []event
	serial int
}

// follow adds events until it fails. A later call goes on from there.
func (t *timeline) follow(ctx context.Context, c *client.Client, filter client.EventFilter) error {
	if known := t.all(); len(known) > 0 {
		filter.After = known[len(known)-1].Index
	}
	filter.Last = t.limit
	filter.AllNamespaces = true
	for e, err := range c.FollowEvents(ctx, filter) {
		if err != nil {
			return err
		}
		t.mu.Lock()
		t.serial++
		t.events = append(t.events[max(0, len(t.events)+1-t.limit):], event{t.serial, e})
		t.mu.Unlock()
	}
	return nil
}

// all returns them oldest first.
func (t *timeline) all() []event {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.events)
}
