package core

import (
	"bytes"
	"errors"
	"io"
	"math"
	"net"
	"strings"
	"testing"

	"github.com/muster/muster/transport"
)

// replay feeds a link the frames of a peer that reads nothing, and returns why the link ended.
func replay(e *endpoint, frames []byte) error {
	ours, theirs := net.Pipe()
	l := e.newLink(ours, e.hello("test"), false)
	must(0, l.start(struct {
		io.Reader
		writeOnly
	}{bytes.NewReader(frames), writeOnly{ours}}))
	<-l.stopped
	theirs.Close()
	return l.Err()
}

// writeOnly is a connection whose Read an outer struct can replace.
type writeOnly struct{ net.Conn }

func badFrames() map[string][]byte {
	request := func(s span) []byte { return appendRequest(nil, 0, []span{s}, 0) }
	bare := func(kind frameKind, number int64) []byte {
		return appendHeader(nil, header{kind: kind, number: number})
	}
	return map[string][]byte{
		"a frame of kind 99":           bare(99, 0),
		"a notice of 2147483647 bytes": bare(frameNotice, math.MaxInt32),
		"notices in flight":            bytes.Repeat(bare(frameNotice, 0), noticeWindow+1),
		"credit for a notice":          bare(frameCredit, 1),
		"a request of 2147483647":      bare(frameRequest, math.MaxInt32),
		"for slot 0x7 over tcp":        appendRequest(nil, 0, []span{{length: 1}}, 7),
		"a span of -1 bytes":           request(span{length: -1}),
		"a span of 1099511627776":      request(span{length: 1 << 40}),
		"requests in flight":           bytes.Repeat(request(span{length: 1}), requestWindow+2),
		"an answer to no request":      bare(frameData, 1),
		"a body of 2147483647 bytes":   bare(frameCall, math.MaxInt32),
		"a malformed call":             appendFrame(nil, frameCall, 0, []byte{255}),
		"0 regions over tcp":           bare(frameCall, 0),
		"a reply to no call":           bare(frameReply, 0),
	}
}

func TestBadFramesEndTheLink(t *testing.T) {
	e := serving(t, transport.Config{})
	for want, frames := range badFrames() {
		if err := replay(e, frames); !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func TestFramesKeepTheStreamAligned(t *testing.T) {
	for size := range 2 * frameAlignment {
		for _, frame := range [][]byte{appendFrame(nil, frameNotice, 0, make([]byte, size)), appendRequest(nil, 0, make([]span, size), 0)} {
			if len(frame)%frameAlignment != 0 {
				t.Fatalf("a frame of kind %d has %d bytes", frame[0], len(frame))
			}
		}
	}
}

func FuzzFrames(f *testing.F) {
	e := serving(f, transport.Config{})
	for _, frames := range badFrames() {
		f.Add(frames)
	}
	f.Fuzz(func(t *testing.T, frames []byte) {
		if err := replay(e, frames); !errors.Is(err, transport.ErrPeerLost) {
			t.Errorf("got %v", err)
		}
	})
}

// A trickle moves one byte for each entry of the guard, and calls fence before byte number at.
type trickle struct {
	stream *bytes.Buffer
	reads  bool
	at     int
	fence  func()
}

func (m *trickle) move(v vector, g guard) (vector, error) {
	for ; len(v) > 0; v.advance(1) {
		if m.at--; m.at == -1 {
			m.fence()
		}
		if !g.enter() {
			return v, errFenced
		}
		if m.reads {
			v[0][0] = must(m.stream.ReadByte())
		} else {
			m.stream.WriteByte(v[0][0])
		}
		g.leave()
	}
	return nil, nil
}

// A fence can fall on any byte of an answer, its framing included.
func TestStreamStaysInStepAfterAFence(t *testing.T) {
	const data = "abcdefgh"
	for variant := range 4 {
		fenceSource, bounced := variant%2 == 0, variant >= 2
		for at := range 2*headerSize + len(data) + padding(len(data)) {
			e := &endpoint{regions: newRegistry(nil)}
			got := make([]byte, len(data))
			from, to := must(e.regions.add(transport.Memory{Host: []byte(data)}, false)), must(e.regions.add(transport.Memory{Host: got}, false))
			var stream bytes.Buffer
			writer := &trickle{stream: &stream, at: -1, fence: func() { e.regions.remove(from) }}
			reader := &trickle{stream: &stream, at: -1, fence: func() { e.regions.remove(to) }, reads: true}
			if fenceSource {
				writer.at = at
			} else {
				reader.at = at
			}
			l := &link{endpoint: e, idle: make(chan *batch, 1)}
			r := &read{unanswered: int64(len(data)), done: make(chan struct{})}
			asked := &batch{spans: []span{{to, 0, 8}}, bytes: 8, read: r}
			if bounced {
				asked.spans = []span{{to, 0, 5}, {to, 5, 3}}
			}
			l.asked[0].Store(asked)

			must(0, newOutbound(l, writer).answer(&batch{spans: []span{{from, 0, 3}, {from, 3, 5}}, bytes: 8}))
			if stream.Len()%frameAlignment != 0 {
				t.Errorf("fence at byte %d: an answer of %d bytes misaligns the stream", at, stream.Len())
			}
			in := newInbound(l, reader)
			must(0, in.fill(in.header[:]))
			must(0, in.takeAnswer(parseHeader(in.header[:])))

			refused, whole := errors.Is(r.err, transport.ErrStale), r.err == nil && string(got) == data
			if stream.Len() > 0 || !r.over || !refused && (!whole || at < headerSize+len(data)) {
				t.Errorf("fence at byte %d (source: %v): read %q, %v, with %d bytes left over", at, fenceSource, got, r.err, stream.Len())
			}
		}
	}
}
