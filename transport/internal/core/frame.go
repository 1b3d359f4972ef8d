package core

import (
	"encoding/binary"
	"fmt"

	"github.com/muster/muster/transport"
)

// A frame is a header, which holds a kind and a little-endian uint32, and a body.
// Both are padded to frameAlignment. Each request is answered in order, by a data
// frame and a verdict, or by a refusal.
type frameKind byte

const (
	framePing    frameKind = iota + 1 // No body.
	frameNotice                       // The number is the length of the body.
	frameCredit                       // The number counts notices that were received. No body.
	frameRequest                      // The number counts the spans in the body.
	frameData                         // The number is the length of the body: the bytes of those spans.
	frameIntact                       // The verdict that the data is good. No body.
	frameRefusal                      // The body is a fault. As a verdict, it says that the data was filler.
)

const (
	// frameAlignment is a cache line. The kernel packs what is written end to end
	// into its pages, and copies more slowly between addresses that differ in
	// alignment, so one frame of an odd length would slow all the data behind it.
	frameAlignment = 64

	headerSize = frameAlignment
	spanSize   = 24
	faultSize  = spanSize + 8

	// maxSpans keeps a batch and its framing within one readv or writev (IOV_MAX is 1,024).
	maxSpans = 1020
	// maxBatch bounds the bytes of one request, and so the wait of a notice behind data.
	maxBatch = 4 << 20
	// Each end keeps to these windows, so the other's queues are bounded and its
	// inbound loop never has to wait for anything but the socket.
	requestWindow = 8
	noticeWindow  = 64
)

// padding returns how many bytes follow a header or body of this size.
func padding(size int) int { return -size & (frameAlignment - 1) }

// appendPadding ends a header or body. The frames in b must start at its start.
func appendPadding(b []byte) []byte {
	var zeros [frameAlignment]byte
	return append(b, zeros[:padding(len(b))]...)
}

func appendHeader(b []byte, kind frameKind, number int) []byte {
	return appendPadding(binary.LittleEndian.AppendUint32(append(b, byte(kind)), uint32(number)))
}

func appendNotice(b, notice []byte) []byte {
	return appendPadding(append(appendHeader(b, frameNotice, len(notice)), notice...))
}

func appendRequest(b []byte, spans []span) []byte {
	b = appendHeader(b, frameRequest, len(spans))
	for _, s := range spans {
		b = encodeSpan(b, s)
	}
	return appendPadding(b)
}

func parseHeader(b []byte) (frameKind, int64) {
	return frameKind(b[0]), int64(binary.LittleEndian.Uint32(b[1:]))
}

func encodeSpan(b []byte, s span) []byte {
	b = binary.LittleEndian.AppendUint64(b, uint64(s.region))
	b = binary.LittleEndian.AppendUint64(b, uint64(s.offset))
	return binary.LittleEndian.AppendUint64(b, uint64(s.length))
}

func decodeSpan(b []byte) span {
	return span{
		region: transport.Region(binary.LittleEndian.Uint64(b)),
		offset: int64(binary.LittleEndian.Uint64(b[8:])),
		length: int64(binary.LittleEndian.Uint64(b[16:])),
	}
}

func appendRefusal(b []byte, f *fault) []byte {
	b = encodeSpan(appendHeader(b, frameRefusal, 0), f.span)
	return appendPadding(binary.LittleEndian.AppendUint64(b, uint64(f.size)))
}

func decodeFault(b []byte) *fault {
	return &fault{decodeSpan(b), int64(binary.LittleEndian.Uint64(b[spanSize:]))}
}

// A batch is the spans of one request, at one end.
type batch struct {
	spans []span // In this end's memory.
	bytes int64

	// Only at the end that asks.
	remote []span
	read   *read
}

// decode fills the batch from the body of a request.
func (b *batch) decode(body []byte) error {
	b.spans, b.bytes = b.spans[:0], 0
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

func violation(format string, args ...any) error {
	return fmt.Errorf("it broke the protocol with "+format, args...)
}
