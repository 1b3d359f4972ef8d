// Package conformance is the test suite that every endpoint back end must pass.
package conformance

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/transport"
)

// A Subject is a back end under test, and the memory to test it on.
type Subject struct {
	Open   func(transport.Config) (transport.Endpoint, error)
	Memory Memory
	// Slow shrinks sizes and stretches time-outs, for an emulator.
	Slow bool
}

// Run tests a back end against the contracts of [transport.Endpoint] and [transport.Link].
func Run(t *testing.T, subject Subject) {
	for name, test := range map[string]func(*suite){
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
	} {
		t.Run(name, func(t *testing.T) {
			s := &suite{T: t, Subject: subject, large: 24 << 20, second: time.Second}
			if subject.Slow {
				s.large, s.second = 6<<20, 4*time.Second
			}
			// The deadline only turns a hang into a failure.
			ctx, cancel := context.WithTimeout(t.Context(), 60*s.second)
			defer cancel()
			s.ctx = ctx
			t.Cleanup(func() { // After the endpoints' own.
				for _, free := range s.frees {
					free()
				}
			})
			test(s)
		})
	}
}

const (
	service = "test"
	key     = "the key of the conformance suite, long enough"
)

var now transport.After

type suite struct {
	*testing.T
	Subject
	ctx context.Context
	// large outgrows the buffers between two endpoints.
	large  int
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
	name := peer.Address().Name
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
	if options.Timeout == 0 {
		options.Timeout = time.Hour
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
