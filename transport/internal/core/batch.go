package core

import "github.com/muster/muster/transport"

const (
	// maxBatch bounds the bytes of one request, and so the wait of a notice behind
	// data. It is also the size of a staging slot: one huge page.
	maxBatch = 2 << 20
	// maxSpans fills a batch with the 256 bytes of one head and token.
	maxSpans = 8192
	// maxVector keeps a batch and its framing within one readv or writev (IOV_MAX is
	// 1,024). More spans than that are so small that it is quicker to gather them into a slot.
	maxVector = 1020
	// smallSpan is where the kernel's copy starts to lose more time finding each span in main memory than moving it.
	smallSpan = 16 << 10
)

// A batch is the spans of one request, at one end.
type batch struct {
	tag   uint8
	spans []span // In this end's memory.
	bytes int64
	// slot holds the bytes at this end, unless they go straight between the spans and the socket.
	slot *slot
	// into is the asking end's slot, if the back end is to write it.
	into transport.Region

	// Only at the end that asks.
	remote []span
	read   *read

	// Only at the end that answers: a verdict that needs no data frame.
	verdict []byte
}

func (b *batch) scattered() bool { return len(b.spans) > 1 && b.bytes < smallSpan*int64(len(b.spans)) }

// decode fills the batch from a request.
func (b *batch) decode(h header, body []byte) error {
	b.tag, b.into, b.spans, b.bytes, b.verdict = h.tag, h.region, b.spans[:0], 0, b.verdict[:0]
	for ; len(body) >= spanSize; body = body[spanSize:] {
		s := decodeSpan(body)
		if s.length <= 0 || s.length > maxBatch-b.bytes {
			return violation("a request with a span of %d bytes after %d others", s.length, b.bytes)
		}
		b.spans = append(b.spans, s)
		b.bytes += s.length
	}
	return nil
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
