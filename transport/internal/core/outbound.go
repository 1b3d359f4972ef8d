package core

import (
	"errors"

	"github.com/muster/muster/transport/internal/cpucache"
)

// outbound writes a link's frames: the outbox, and the answers to the peer's requests.
type outbound struct {
	*link
	socket  mover
	view    view
	frames  []byte
	header  [headerSize]byte
	intact  [frameAlignment + headerSize]byte // Zeros for any body's padding, then the verdict.
	buffers [][]byte
	single  [1][]byte
}

func newOutbound(l *link, socket mover) *outbound {
	return &outbound{link: l, socket: socket, view: view{registry: l.endpoint.regions}}
}

func (out *outbound) run() error {
	for {
		var b *batch
		select {
		case <-out.life.Done():
			return out.Err()
		case <-out.posted:
		case b = <-out.owed:
		}
		out.mu.Lock()
		out.frames, out.outbox = out.outbox, out.frames[:0]
		out.mu.Unlock()
		if err := out.write(out.frames); err != nil {
			return err
		}
		if b != nil {
			if err := out.answer(b); err != nil {
				return err
			}
			out.spare <- b
		}
	}
}

func (out *outbound) write(frames []byte) error { return moveBytes(out.socket, &out.single, frames) }

// answer sends a batch from its slot, or straight from registered memory. If some of
// that is deregistered on the way, filler completes the frame and a refusal follows it.
func (out *outbound) answer(b *batch) error {
	if len(b.verdict) > 0 {
		if parseHeader(b.verdict).kind == frameIntact {
			out.counters.sent.Moved(b.bytes)
		} else {
			out.counters.sent.Failed()
		}
		return out.write(b.verdict)
	}
	size, pad := int(b.bytes), padding(int(b.bytes))
	trailer := appendHeader(out.intact[:frameAlignment], header{kind: frameIntact, tag: b.tag})[frameAlignment-pad:]
	header := appendHeader(out.header[:0], header{kind: frameData, tag: b.tag, number: b.bytes})
	if b.slot != nil {
		out.buffers = append(out.buffers[:0], header, b.slot.Bytes()[:size], trailer)
		_, err := out.socket.move(out.buffers, unguarded{})
		out.endpoint.returnSlot(b)
		return out.sent(b, err)
	}
	buffers, ok := out.view.open(b.spans, append(out.buffers[:0], header))
	out.buffers = append(buffers, trailer) //nolint:gocritic // It keeps the grown array for the next batch.
	defer clear(out.buffers)

	if ok {
		if b.scattered() {
			cpucache.Prefetch(buffers)
		}
		left, err := out.socket.move(out.buffers, &out.view)
		if !errors.Is(err, errFenced) {
			return out.sent(b, err)
		}
		unsent := left.size() - len(trailer)
		if unsent <= 0 { // The data had all gone in time.
			return out.sent(b, out.write(left[0]))
		}
		if unsent > size {
			if err := out.write(left[0]); err != nil { // The rest of the header.
				return err
			}
		}
		if err := moveFiller(out.socket, min(unsent, size)+pad); err != nil {
			return err
		}
	}
	out.counters.sent.Failed()
	return out.write(appendRefusal(nil, b.tag, out.view.fault))
}

// sent counts a batch unless its write gave an error, which it returns. That ends the link, and the reader counts the failure.
func (out *outbound) sent(b *batch, err error) error {
	if err == nil {
		out.counters.sent.Moved(b.bytes)
	}
	return err
}
