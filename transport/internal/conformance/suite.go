// Package conformance is the test suite that every endpoint back end must pass.
package conformance

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/transport"
)

// A Subject is a back end under test, and the memory to test it on.
type Subject struct {
	Open   func(transport.Config) (transport.Endpoint, error)
	Memory Memory
	// Slow stretches time-outs, for an emulator.
	Slow bool
}

// Run tests a back end against the contracts of [transport.Endpoint] and [transport.Link].
func Run(t *testing.T, subject Subject) {
	tests := map[string]func(*suite){
		"AnotherProcess":              anotherProcess,
		"ScatteredPieces":             scatteredPieces,
		"TinyPieces":                  tinyPieces,
		"MixedMemory":                 mixedMemory,
		"ManyRegions":                 manyRegions,
		"InterruptedAtRandom":         interruptedAtRandom,
		"MovingListener":              movingListener,
		"LocalAddress":                localAddress,
		"ConcurrentReadsBothWays":     concurrentReadsBothWays,
		"PieceOutOfRange":             pieceOutOfRange,
		"StaleRegion":                 staleRegion,
		"CanceledReadNeverLands":      canceledReadNeverLands,
		"DeregisterDestinationInRead": deregisterDestinationInRead,
		"DeregisterSourceInRead":      deregisterSourceInRead,
		"NoticesInOrder":              noticesInOrder,
		"UnreceivedNotices":           unreceivedNotices,
		"Services":                    services,
		"LinkToSelf":                  linkToSelf,
		"IPv6":                        overIPv6,
		"WrongKey":                    wrongKey,
		"NoiseOnThePort":              noiseOnThePort,
		"DeadPeer":                    deadPeer,
		"SilentPeer":                  silentPeer,
		"SilentListener":              silentListener,
		"RestartedPeer":               restartedPeer,
		"CloseWhileBusy":              closeWhileBusy,
		"UseAfterClose":               useAfterClose,
	}
	if subject.Memory >= OnGPU {
		tests["ReadAfterDeviceWork"] = readAfterDeviceWork
		tests["NoticeAfterDeviceWork"] = noticeAfterDeviceWork
		tests["StalledCopy"] = stalledCopy
		tests["NotDeviceMemory"] = notDeviceMemory
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { test(newSuite(t, subject)) })
	}
}

func newSuite(t *testing.T, subject Subject) *suite {
	s := &suite{T: t, Subject: subject, second: time.Second}
	if subject.Slow {
		s.second *= 4
	}
	// The deadline only turns a hang into a failure.
	ctx, cancel := context.WithTimeout(t.Context(), 60*s.second)
	s.ctx = ctx
	t.Cleanup(func() { // After the endpoints' own.
		cancel()
		for _, free := range slices.Backward(s.frees) {
			free()
		}
	})
	return s
}

const (
	service = "test"
	key     = "the key of the conformance suite, long enough"
)

var now transport.After

type suite struct {
	*testing.T
	Subject
	ctx    context.Context
	second time.Duration
	frees  []func()
}

func (s *suite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// wantFrom checks that err matches target and names the peer.
func (s *suite) wantFrom(peer transport.Endpoint, err, target error) {
	s.Helper()
	s.wantFromName(peer.Address().Name, err, target)
}

func (s *suite) wantFromName(name string, err, target error) {
	s.Helper()
	blamed, ok := errors.AsType[*transport.PeerError](err)
	if !errors.Is(err, target) || !ok || blamed.Peer.Name != name || !strings.Contains(err.Error(), name) {
		s.Fatalf("got error %v; want %q naming %s", err, target, name)
	}
}

func (s *suite) listen(address string) net.Listener {
	listener, err := net.Listen("tcp", address)
	s.must(err)
	s.Cleanup(func() { listener.Close() })
	return listener
}

// open fills in what options leaves out.
func (s *suite) open(options transport.Config) transport.Endpoint {
	if options.Listener == nil {
		options.Listener = s.listen("127.0.0.1:0")
	}
	if options.Key == nil {
		options.Key = []byte(key)
	}
	if options.Silence == 0 {
		options.Silence = time.Hour
	}
	endpoint, err := s.Open(options)
	s.must(err)
	s.Cleanup(func() { endpoint.Close() })
	return endpoint
}

// A pair is two linked endpoints. Tests mostly read from far into near.
type pair struct {
	near, far  transport.Endpoint
	link, back transport.Link // Near's end, and far's.
}

// severalSteps is more than a back end moves between two looks at its context.
const severalSteps = 6 << 20

// large returns a size that outgrows the buffers between the two ends.
func (p pair) large() int {
	if p.link.Backend() == "tcp" {
		return 24 << 20
	}
	return severalSteps
}

func (s *suite) pair() pair {
	return s.link(s.open(transport.Config{Name: "near"}), s.open(transport.Config{Name: "far"}))
}

func (s *suite) link(near, far transport.Endpoint) pair {
	accepted := make(chan transport.Link, 1)
	stop, err := far.Serve(service, func(link transport.Link) {
		accepted <- link
		<-link.Done()
	})
	s.must(err)
	defer stop()
	link, err := near.Dial(s.ctx, far.Address(), service)
	s.must(err)
	return pair{near, far, link, <-accepted}
}

func (s *suite) register(endpoint transport.Endpoint, memory area) transport.Region {
	region, err := endpoint.Register(memory.Memory)
	s.must(err)
	return region
}

// A copying is random bytes at the far end, room for them at the near end, and the piece that joins the two.
type copying struct {
	from, to area
	want     []byte
	transport.Piece
}

func (s *suite) copying(p pair, size int) copying {
	return s.copyingBetween(p, size, s.Memory, s.Memory)
}

func (s *suite) copyingBetween(p pair, size int, from, to Memory) copying {
	c := copying{want: random(size)}
	c.from, c.to = s.area(p.far, from, c.want), s.area(p.near, to, make([]byte, size))
	c.Piece = transport.Piece{Local: s.register(p.near, c.to), Remote: s.register(p.far, c.from), Length: int64(size)}
	return c
}

func (s *suite) read(p pair, pieces ...transport.Piece) error { return p.link.Read(s.ctx, pieces, now) }

// works checks that the link can read. Answers to earlier reads are out of the way afterwards.
func (s *suite) works(p pair) {
	s.Helper()
	c := s.copying(p, 1000)
	s.must(s.read(p, c.Piece))
	s.equal(c.to.bytes(), c.want)
}

func (s *suite) equal(got, want []byte) {
	s.Helper()
	if string(got) != string(want) {
		i := 0
		for i < min(len(got), len(want)) && got[i] == want[i] {
			i++
		}
		s.Fatalf("memory differs from byte %d of %d", i, len(want))
	}
}

func inBackground(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}
