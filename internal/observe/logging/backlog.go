package logging

import (
	"io"
	"sync"
	"time"
)

const (
	// patience is how long a line waits to be written, and maxBacklog how many bytes may queue behind one that has given up.
	patience   = time.Second
	maxBacklog = 1 << 20
)

// A backlog keeps a log that blocks, as on a hung disk or a pipe that nobody reads, from holding up the process.
// Otherwise a line is out when Write returns, so that a crash loses none. Writers must take turns.
type backlog struct {
	out io.Writer
	// lost is told how many lines did not fit, once the log takes some again.
	lost func(lines int)

	mu      sync.Mutex
	queued  []byte
	dropped int
	drained chan struct{} // Nil unless drain runs.
}

func (b *backlog) Write(line []byte) (int, error) {
	b.mu.Lock()
	behind := b.drained != nil
	if behind && len(b.queued)+len(line) > maxBacklog {
		b.dropped++
	} else {
		b.queued = append(b.queued, line...)
	}
	if !behind {
		b.drained = make(chan struct{})
		go b.drain()
	}
	b.mu.Unlock()
	if behind {
		return len(line), nil
	}
	return len(line), b.Sync()
}

// Sync waits for what is queued, within patience.
func (b *backlog) Sync() error {
	b.mu.Lock()
	drained := b.drained
	b.mu.Unlock()
	if drained != nil {
		select {
		case <-drained:
		case <-time.After(patience):
		}
	}
	return nil
}

func (b *backlog) drain() {
	b.mu.Lock()
	for len(b.queued) > 0 {
		batch := b.queued
		b.queued = nil
		b.mu.Unlock()
		_, _ = b.out.Write(batch) // There is nowhere to report that.
		b.mu.Lock()
	}
	close(b.drained)
	dropped := b.dropped
	b.drained, b.dropped = nil, 0
	b.mu.Unlock()
	if dropped > 0 {
		b.lost(dropped)
	}
}
