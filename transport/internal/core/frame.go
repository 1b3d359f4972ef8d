package core

import (
	"encoding/binary"
	"fmt"

	"github.com/muster/muster/transport"
)

// A frame is a header and a body, each padded to frameAlignment.
//
// A request is answered, under its tag and in any order, by a verdict: intact,
// refusal or failure. Unless the request names a staging slot for the back end to
// write, a data frame comes first, or else the verdict is not intact.
type frameKind byte

const (
	framePing    frameKind = iota + 1 // No body.
	frameNotice                       // The number is the length of the body.
	frameCredit                       // The number counts notices that were received. No body.
	frameRequest                      // The number counts the spans in the body. The region is a slot, or 0.
	frameData                         // The number is the length of the body: the bytes of those spans.
	frameIntact                       // The data is good. No body.
	frameRefusal                      // The body is a fault. Any data was filler.
	frameFailure                      // The number is the length of the body, which says what went wrong.
	frameCall                         // The number is the length of the body, a LinkCall.
	frameReply                        // The number is the length of the body, a LinkReply.
	frameRevoke                       // The region was described to the peer, and is no longer registered. No body.
)

const (
	// frameAlignment is a cache line. The kernel packs what is written end to end
	// into its pages, and copies more slowly between addresses that differ in
	// alignment, so one frame of an odd length would slow all the data behind it.
	frameAlignment = 64

	headerSize = frameAlignment
	spanSize   = 24
	faultSize  = spanSize + 8
	maxBody    = transport.MaxNotice

	// Each end keeps to these windows, so the other's queues are bounded and its
	// inbound loop never has to wait for anything but the socket.
	requestWindow = 8
	noticeWindow  = 64
	callWindow    = 32
)

type header struct {
	kind frameKind
	// tag pairs an answer with its request, or a reply with its call.
	tag    uint8
	number int64 // Of 32 bits.
	region transport.Region
}

// padding returns how many bytes follow a header or body of this size.
func padding(size int) int { return -size & (frameAlignment - 1) }

// appendPadding ends a header or body. The frames in b must start at its start.
func appendPadding(b []byte) []byte {
	var zeros [frameAlignment]byte
	return append(b, zeros[:padding(len(b))]...)
}

func appendHeader(b []byte, h header) []byte {
	b = binary.LittleEndian.AppendUint32(append(b, byte(h.kind), h.tag), uint32(h.number))
	return appendPadding(binary.LittleEndian.AppendUint64(b, uint64(h.region)))
}

func parseHeader(b []byte) header {
	return header{frameKind(b[0]), b[1], int64(binary.LittleEndian.Uint32(b[2:])), transport.Region(binary.LittleEndian.Uint64(b[6:]))}
}

// appendFrame adds a frame whose number is the length of its body.
func appendFrame(b []byte, kind frameKind, tag uint8, body []byte) []byte {
	return appendPadding(append(appendHeader(b, header{kind: kind, tag: tag, number: int64(len(body))}), body...))
}

func appendRequest(b []byte, tag uint8, spans []span, into transport.Region) []byte {
	b = appendHeader(b, header{frameRequest, tag, int64(len(spans)), into})
	for _, s := range spans {
		b = encodeSpan(b, s)
	}
	return appendPadding(b)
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

func appendRefusal(b []byte, tag uint8, f *fault) []byte {
	b = encodeSpan(appendHeader(b, header{kind: frameRefusal, tag: tag}), f.span)
	return appendPadding(binary.LittleEndian.AppendUint64(b, uint64(f.size)))
}

func decodeFault(b []byte) *fault {
	return &fault{decodeSpan(b), int64(binary.LittleEndian.Uint64(b[spanSize:]))}
}

func violation(format string, args ...any) error {
	return fmt.Errorf("it broke the protocol with "+format, args...)
}
