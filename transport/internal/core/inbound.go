package core

import (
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

func newInbound(l *link, socket mover) *inbound {
	return &inbound{link: l, socket: socket, landing: landing{view: view{registry: l.endpoint.regions}}}
}

func (in *inbound) run() error {
	for {
		if err := in.fill(in.header[:]); err != nil {
			return err
		}
		if err := in.take(parseHeader(in.header[:])); err != nil {
			return err
		}
	}
}

func (in *inbound) take(h header) error {
	switch h.kind {
	case framePing:
		return nil
	case frameNotice:
		return in.takeNotice(h.number)
	case frameCredit:
		return in.takeCredit(h.number)
	case frameRequest:
		return in.takeRequest(h)
	case frameData, frameIntact, frameRefusal, frameFailure:
		return in.takeAnswer(h)
	case frameRevoke:
		in.takeRevocation(h.region)
		return nil
	case frameCall, frameReply:
		body, err := in.readBody(h.number)
		if err != nil {
			return err
		}
		if h.kind == frameCall {
			return in.takeCall(h.tag, body)
		}
		return in.takeReply(h.tag, body)
	}
	return violation("a frame of kind %d", h.kind)
}

func (in *inbound) fill(buffer []byte) error { return moveBytes(in.socket, &in.single, buffer) }

// readBody returns a body of n bytes, which are valid until the next call.
func (in *inbound) readBody(n int64) ([]byte, error) {
	if n > maxBody {
		return nil, violation("a body of %d bytes", n)
	}
	padded := int(n) + padding(int(n))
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
	if in.counters.notices {
		in.counters.received.Moved(size)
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

func (in *inbound) takeRequest(h header) error {
	if h.number == 0 || h.number > maxSpans || h.region != 0 && in.path == nil {
		return violation("a request of %d spans, for slot %#x over %s", h.number, h.region, in.Backend())
	}
	body, err := in.readBody(h.number * spanSize)
	if err != nil {
		return err
	}
	var b *batch
	select {
	case b = <-in.spare:
	default:
		return violation("more than %d requests in flight", requestWindow)
	}
	if err := b.decode(h, body); err != nil {
		return err
	}
	if b.into != 0 || len(b.spans) > maxVector || in.endpoint.regions.onGPU(b.spans) {
		in.users.Go(func() { in.stage(b) })
	} else {
		in.owed <- b
	}
	return nil
}

// takeAnswer settles a request.
func (in *inbound) takeAnswer(h header) error {
	b := in.asked[h.tag%requestWindow].Swap(nil)
	var failure error
	switch {
	case b == nil:
		return violation("an answer to no request")
	case h.kind == frameIntact && b.into == 0:
		return violation("a verdict on no data")
	case h.kind != frameData:
	case h.number != b.bytes:
		return violation("%d bytes in answer to a request for %d", h.number, b.bytes)
	case b.slot != nil:
		if _, err := in.socket.move(in.withVerdict(append(in.buffers[:0], b.slot.Bytes()[:b.bytes]), b), unguarded{}); err != nil {
			return err
		}
		h = parseHeader(in.header[:])
	default:
		if err := in.land(b); err != nil {
			return err
		}
		if f := in.landing.view.fault; f != nil {
			failure = f.describe("local")
		}
		h = parseHeader(in.header[:])
	}
	return in.takeVerdict(h, b, failure)
}

func (in *inbound) takeVerdict(h header, b *batch, failure error) error {
	switch h.kind {
	case frameIntact:
		if b.slot != nil {
			in.users.Go(func() { in.unstage(b) })
			return nil
		}
	case frameRefusal:
		body, err := in.readBody(faultSize)
		if err != nil {
			return err
		}
		failure = decodeFault(body).describe("its")
	case frameFailure:
		body, err := in.readBody(h.number)
		if err != nil {
			return err
		}
		failure = fmt.Errorf("%w: it could not send: %s", transport.ErrPeerLost, body)
		in.endpoint.discardSlot(b) // Some of its write may yet land.
	default:
		return violation("a verdict of kind %d", h.kind)
	}
	in.finish(b, failure)
	return nil
}
