package core

import (
	"context"
	"fmt"
	"sync"

	"github.com/muster/muster/transport"
)

// A read is one call of Read, which is asked for in batches. Inbound holds mu
// whenever it writes to the caller's memory, so once the read is over nothing
// more lands, and the answers still to come are dropped.
type read struct {
	mu         sync.Mutex
	unanswered int64 // Bytes.
	over       bool
	err        error
	done       chan struct{}
}

// settle counts an answer. The first error or the last byte ends the read.
func (r *read) settle(bytes int64, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unanswered -= bytes
	if !r.over && (err != nil || r.unanswered == 0) {
		r.over, r.err = true, err
		close(r.done)
	}
}

func (l *link) Read(ctx context.Context, pieces []transport.Piece, after transport.After) error {
	if err := l.ready(ctx, "read", after); err != nil {
		return err
	}
	if err := l.endpoint.regions.checkLocal(pieces); err != nil {
		return l.blame(fmt.Errorf("read: %w", err))
	}
	r := &read{done: make(chan struct{})}
	for _, p := range pieces {
		r.unanswered += p.Length
	}
	unasked := r.unanswered
	r.settle(0, nil)

	next := cursor{pieces: pieces}
	for {
		idle := l.idle
		if unasked == 0 {
			idle = nil
		}
		select {
		case b := <-idle:
			b.read = r
			unasked -= l.ask(b, &next)
		case <-ctx.Done():
			r.settle(0, l.blame(fmt.Errorf("read: %w", ctx.Err())))
			return r.err
		case <-l.life.Done():
			r.settle(0, l.Err())
			return r.err
		case <-r.done:
			return r.err
		}
	}
}

// ask requests the next batch of pieces, and returns its size.
func (l *link) ask(b *batch, next *cursor) int64 {
	next.fill(b)
	bytes := b.bytes
	l.mu.Lock()
	l.outbox = appendRequest(l.outbox, b.remote)
	l.asked <- b // Under mu, to keep the order of the requests.
	l.unlockAndFlush()
	return bytes
}

// A cursor cuts a list of pieces into batches.
type cursor struct {
	pieces []transport.Piece
	taken  int64 // Bytes of the first piece that earlier batches hold.
}

// fill puts the next pieces in b. Each side's neighbours are merged whether or
// not the other's are, as the stream between them has no seams.
func (c *cursor) fill(b *batch) {
	b.spans, b.remote, b.bytes = b.spans[:0], b.remote[:0], 0
	for len(c.pieces) > 0 && b.bytes < maxBatch && len(b.spans) < maxSpans && len(b.remote) < maxSpans {
		p := &c.pieces[0]
		if n := min(p.Length-c.taken, maxBatch-b.bytes); n > 0 {
			b.spans = appendSpan(b.spans, span{p.Local, p.LocalOffset + c.taken, n})
			b.remote = appendSpan(b.remote, span{p.Remote, p.RemoteOffset + c.taken, n})
			b.bytes += n
			c.taken += n
		}
		if c.taken == p.Length {
			c.pieces, c.taken = c.pieces[1:], 0
		}
	}
}
