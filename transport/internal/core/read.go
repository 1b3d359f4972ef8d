package core

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/muster/muster/transport"
)

func (l *link) Read(ctx context.Context, pieces []transport.Piece, after transport.After) error {
	if !l.enter() {
		l.counters.countRead(0, l.Err())
		return l.Err()
	}
	defer l.users.Done()
	bytes, err := l.read(ctx, pieces, after)
	l.counters.countRead(bytes, err)
	return l.explain("read", err)
}

func (l *link) read(ctx context.Context, pieces []transport.Piece, after transport.After) (int64, error) {
	if err := l.await(ctx, after); err != nil {
		return 0, err
	}
	bytes, onGPU, err := l.endpoint.regions.checkLocal(pieces)
	if err != nil || bytes == 0 {
		return 0, err
	}
	if l.path != nil {
		if err := l.readDirectly(ctx, pieces, bytes); !errors.Is(err, ErrStage) {
			return bytes, err
		}
	}
	return bytes, l.request(ctx, pieces, bytes, onGPU)
}

// A read is one call of Read, which is asked for in batches. Whoever writes to
// the caller's memory holds mu, so once the read is over nothing more lands, and
// the answers still to come are dropped.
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

// request has the peer send the pieces: over the connection, or through slots if the link has a path.
func (l *link) request(ctx context.Context, pieces []transport.Piece, unasked int64, onGPU bool) error {
	r := &read{unanswered: unasked, done: make(chan struct{})}
	next := cursor{pieces: pieces}
	for {
		idle := l.idle
		if unasked == 0 {
			idle = nil
		}
		select {
		case b := <-idle:
			next.fill(b)
			b.read, unasked = r, unasked-b.bytes
			if err := l.ask(b, onGPU); err != nil {
				l.finish(b, err)
				return r.err
			}
		case <-ctx.Done():
			r.settle(0, ctx.Err())
			return r.err
		case <-l.life.Done():
			r.settle(0, l.Err())
			return r.err
		case <-r.done:
			return r.err
		}
	}
}

func (l *link) ask(b *batch, onGPU bool) (err error) {
	if l.path != nil || onGPU {
		if b.slot, err = l.endpoint.takeSlot(); err != nil {
			return err
		}
	}
	if l.path != nil {
		b.into = b.slot.region
	}
	l.mu.Lock()
	l.outbox = appendRequest(l.outbox, b.tag, b.remote, b.into)
	l.asked[b.tag].Store(b)
	l.unlockAndFlush()
	return nil
}

// unstage moves a batch from its slot to its place, while the next ones arrive.
func (l *link) unstage(b *batch) {
	var f *fault
	var err error
	b.read.mu.Lock()
	if !b.read.over {
		f, err = l.endpoint.regions.shuttle(b, scatter)
	}
	b.read.mu.Unlock()
	if f != nil {
		err = f.describe("local")
	} else if err != nil {
		err = fmt.Errorf("copy from a staging slot: %w", err)
	}
	l.finish(b, err)
}

// finish settles a batch, which the peer is done with.
func (l *link) finish(b *batch, err error) {
	l.endpoint.returnSlot(b)
	b.read.settle(b.bytes, err)
	b.read = nil
	l.idle <- b
}
