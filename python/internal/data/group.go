package data

import (
	"context"
	"fmt"
	"sync"

	"github.com/muster/muster/python/internal/bridge"
	"github.com/muster/muster/transport"
)

// A processGroup runs its calls in the order in which Python made them, which goroutines alone would not.
type processGroup struct {
	transport.Group
	// last is closed when the latest call has ended. It is under queues.
	last chan struct{}
}

type groupRef = bridge.Ref[*processGroup]

// queues is one lock for all groups, so that two calls never stand before each other in two of them.
var queues sync.Mutex

// A turn is one call's place in the queues of its groups.
type turn struct {
	before []chan struct{}
	ended  chan struct{}
}

// enqueue does not block, and passes over nil groups. The caller must leave in the end.
func enqueue(groups []*processGroup) turn {
	t := turn{ended: make(chan struct{})}
	queues.Lock()
	defer queues.Unlock()
	for _, g := range groups {
		if g == nil || g.last == t.ended {
			continue
		}
		if g.last != nil {
			t.before = append(t.before, g.last)
		}
		g.last = t.ended
	}
	return t
}

func (t turn) wait(ctx context.Context) error {
	for _, earlier := range t.before {
		select {
		case <-earlier:
		case <-ctx.Done():
			return fmt.Errorf("wait for an earlier call in the group: %w", context.Cause(ctx))
		}
	}
	return nil
}

func (t turn) leave() { close(t.ended) }

// giveUp ends the groups whose other ranks would wait for this one, and returns err.
func giveUp(err error, groups ...*processGroup) error {
	for _, g := range groups {
		if g != nil {
			g.Abort(err)
		}
	}
	return err
}
