package core

import (
	"errors"
	"slices"

	"github.com/muster/muster/transport/internal/cpucache"
)

// bounceSize fits in a core's own cache.
const bounceSize = 128 << 10

// landing guards the memory of the batch that is arriving: its read must not be
// over, and its regions must still be registered.
type landing struct {
	view view
	read *read
}

func (g *landing) enter() bool {
	g.read.mu.Lock()
	if g.read.over || !g.view.enter() {
		g.read.mu.Unlock()
		return false
	}
	return true
}

func (g *landing) leave() {
	g.view.leave()
	g.read.mu.Unlock()
}

// withVerdict ends the buffers for a data frame's body with its padding and the next header.
func (in *inbound) withVerdict(buffers [][]byte, b *batch) vector {
	if pad := padding(int(b.bytes)); pad > 0 {
		buffers = append(buffers, in.padding[:pad])
	}
	in.buffers = append(buffers, in.header[:]) //nolint:gocritic // It keeps the grown array for the next batch.
	return in.buffers
}

// land reads a data frame's body into the batch's memory, or drops what may no
// longer go there. It leaves the verdict's header in in.header.
func (in *inbound) land(b *batch) error {
	in.landing.read = b.read
	buffers, ok := in.landing.view.open(b.spans, in.buffers[:0])
	frame := in.withVerdict(buffers, b)
	defer clear(frame)
	if ok && b.scattered() {
		return in.bounce(frame[:len(b.spans)], frame[len(b.spans):], int(b.bytes))
	}

	unread := int(b.bytes) + padding(int(b.bytes)) + headerSize
	if ok {
		left, err := in.socket.move(frame, &in.landing)
		if !errors.Is(err, errFenced) {
			return err
		}
		unread = left.size()
	}
	if err := moveFiller(in.socket, max(0, unread-headerSize)); err != nil {
		return err
	}
	return in.fill(in.header[max(0, headerSize-unread):])
}

// bounce is land for small spans. It is quicker to read them into a buffer that
// stays in the CPU's cache, and place them from there, than to give them to readv.
func (in *inbound) bounce(spans, trailer vector, unread int) error {
	for open := true; unread > 0; unread -= bounceSize {
		size := min(unread, bounceSize)
		in.body = slices.Grow(in.body[:0], size)[:size]
		if err := in.fill(in.body); err != nil {
			return err
		}
		if open = open && in.landing.enter(); !open {
			continue
		}
		for bytes := in.body; len(bytes) > 0; {
			n := min(len(bytes), len(spans[0]))
			cpucache.Bypass(spans[0][:n], bytes)
			spans.advance(n)
			bytes = bytes[n:]
		}
		in.landing.leave()
	}
	_, err := in.socket.move(trailer, unguarded{})
	return err
}
