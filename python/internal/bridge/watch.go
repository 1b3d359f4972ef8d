package bridge

import (
	"context"
	"sync"
)

// finished holds the watched calls that have ended, until the one Python thread that runs callbacks collects them.
var finished = backlog{more: make(chan struct{}, 1)}

type backlog struct {
	mu   sync.Mutex
	ids  []uint64
	more chan struct{}
}

func init() {
	Define("calls.finished", func(call *Call, _ struct{}) (any, error) { return finished.take(call.Ctx) })
}

// Watch has the operation calls.finished report a call's end.
func Watch(id uint64) {
	if call := find(id); call != nil {
		call.mu.Lock()
		defer call.mu.Unlock()
		if call.watched = true; !call.ended {
			return
		}
	}
	finished.add(id)
}

func (b *backlog) add(id uint64) {
	b.mu.Lock()
	b.ids = append(b.ids, id)
	b.mu.Unlock()
	select {
	case b.more <- struct{}{}:
	default:
	}
}

func (b *backlog) take(ctx context.Context) ([]uint64, error) {
	select {
	case <-b.more:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	ids := b.ids
	b.ids = []uint64{}
	return ids, nil
}
