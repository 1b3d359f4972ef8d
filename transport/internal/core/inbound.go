package core

import (
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/transport"
)

// inbound reads a link's frames. It waits only for the socket, so pings are
// heard whatever the application does.
type inbound struct {
	*link
	socket  mover
	landing landing
	header  [headerSize]byte
	padding [frameAlignment]byte // Of a data frame.
	body    []byte
	buffers [][]byte
	single  [1][]byte
}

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

func newInbound(l *link, socket mover) *inbound {
	return &inbound{link: l, socket: socket, landing: landing{view: view{registry: l.endpoint.regions}}}
}

func (in *inbound) run() error {
	for {
		if err := in.fill(in.header[:]); err != nil {
			return err
		}
		var err error
		switch kind, number := parseHeader(in.header[:]); kind {
		case framePing:
		case frameNotice:
			err = in.takeNotice(number)
		case frameCredit:
			err = in.takeCredit(number)
		case frameRequest:
			err = in.takeRequest(number)
		case frameData, frameRefusal:
			err = in.takeAnswer(kind, number)
		default:
			err = violation("a frame of kind %d", kind)
		}
		if err != nil {
			return err
		}
	}
}

func (in *inbound) fill(buffer []byte) error { return moveBytes(in.socket, &in.single, buffer) }

// readBody returns a body of n bytes, which are valid until the next call.
func (in *inbound) readBody(n int) ([]byte, error) {
	padded := n + padding(n)
	in.body = slices.Grow(in.body[:0], padded)[:padded]
	return in.body[:n], in.fill(in.body)
}

func (in *inbound) takeNotice(size int64) error {
	if size > transport.MaxNotice {
		return violation("a notice of %d bytes", size)
	}
	notice := make([]byte, int(size)+padding(int(size)))
	if err := in.fill(notice); err != nil {
		return err
	}
	select {
	case in.notices <- notice[:size]:
		return nil
	default:
		return violation("more than %d notices in flight", noticeWindow)
	}
}

func (in *inbound) takeCredit(notices int64) error {
	for range notices {
		select {
		case <-in.unreceived:
		default:
			return violation("credit for a notice that was not sent")
		}
	}
	return nil
}

func (in *inbound) takeRequest(spans int64) error {
	if spans == 0 || spans > maxSpans {
		return violation("a request of %d spans", spans)
	}
	body, err := in.readBody(int(spans) * spanSize)
	if err != nil {
		return err
	}
	select {
	case b := <-in.spare:
		if err := b.decode(body); err != nil {
			return err
		}
		in.owed <- b
		return nil
	default:
		return violation("more than %d requests in flight", requestWindow)
	}
}

// takeAnswer settles the oldest request.
func (in *inbound) takeAnswer(kind frameKind, size int64) error {
	var b *batch
	select {
	case b = <-in.asked:
	default:
		return violation("an answer to no request")
	}
	var failure error
	if kind == frameData {
		if size != b.bytes {
			return violation("%d bytes in answer to a request for %d", size, b.bytes)
		}
		if err := in.land(b); err != nil {
			return err
		}
		if f := in.landing.view.fault; f != nil {
			failure = f.describe("local")
		}
		kind, _ = parseHeader(in.header[:])
	}
	switch kind {
	case frameIntact:
	case frameRefusal:
		body, err := in.readBody(faultSize)
		if err != nil {
			return err
		}
		failure = decodeFault(body).describe("its")
	default:
		return violation("a verdict of kind %d", kind)
	}
	if failure != nil {
		failure = in.blame(fmt.Errorf("read: %w", failure))
	}
	b.read.settle(b.bytes, failure)
	in.idle <- b
	return nil
}

// land reads a data frame's body into the batch's memory, or drops what may no
// longer go there. It leaves the verdict's header in in.header.
func (in *inbound) land(b *batch) error {
	in.landing.read = b.read
	buffers, ok := in.landing.view.open(b.spans, in.buffers[:0])
	pad := padding(int(b.bytes))
	if pad > 0 {
		buffers = append(buffers, in.padding[:pad])
	}
	in.buffers = append(buffers, in.header[:]) //nolint:gocritic // It keeps the grown array for the next batch.
	defer clear(in.buffers)

	unread := int(b.bytes) + pad + headerSize
	if ok {
		left, err := in.socket.move(in.buffers, &in.landing)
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
