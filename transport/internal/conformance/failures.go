package conformance

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/muster/muster/transport"
)

// ended checks that every call on the pair's near end fails with the cause.
func (s *suite) ended(p pair, piece transport.Piece, cause error) {
	s.Helper()
	_, err := p.link.Receive(s.ctx)
	select {
	case <-p.link.Done():
	default:
		s.Fatalf("the link is not done, though Receive returned %v", err)
	}
	for _, err := range []error{err, p.link.Err(), s.read(p, piece), p.link.Send(s.ctx, nil, now)} {
		s.wantFrom(p.far, err, cause)
	}
}

func deadPeer(s *suite) {
	p, valve := s.valvedPair(transport.Config{Name: "near"})
	healthy := s.link(p.near, s.open(transport.Config{Name: "healthy"}))
	c := s.copying(p, p.large())
	result := valve.stall(func() error { return s.read(p, c.Piece) })
	s.works(healthy)
	p.far.Close()
	valve.open()
	s.interrupted(p, <-result, transport.ErrPeerLost, c.to.bytes(), c.want)
	s.ended(p, c.Piece, transport.ErrPeerLost)
	s.works(healthy)
}

func silentPeer(s *suite) {
	// This link is idle for longer than the other is silent, and its peer's own time-out is long.
	idle := s.link(s.open(transport.Config{Name: "impatient", Silence: 3 * s.second / 4}), s.open(transport.Config{Name: "idle"}))
	p, valve := s.valvedPair(transport.Config{Name: "near", Silence: s.second})
	c := s.copying(p, p.large())
	s.interrupted(p, <-valve.stall(func() error { return s.read(p, c.Piece) }), transport.ErrPeerLost, c.to.bytes(), c.want)
	valve.allowance.Store(0)
	s.ended(p, c.Piece, transport.ErrPeerLost)
	s.works(idle)
}

func silentListener(s *suite) {
	near := s.open(transport.Config{Name: "near"})
	address := transport.Address{HostPort: s.listen("127.0.0.1:0").Addr().String()}
	ctx, cancel := context.WithTimeout(s.ctx, 20*time.Millisecond)
	defer cancel()
	if _, err := near.Dial(ctx, address, service); !errors.Is(err, context.DeadlineExceeded) {
		s.Fatalf("got %v from a listener that never answers", err)
	}
}

func restartedPeer(s *suite) {
	old := s.pair()
	c := s.copying(old, 100)
	old.far.Close()
	s.ended(old, c.Piece, transport.ErrPeerLost)

	// The old address is pointed at the new port, since another process could take the old one.
	p := s.link(old.near, s.open(transport.Config{Name: "far"}))
	address := old.far.Address()
	address.HostPort = p.far.Address().HostPort
	_, err := p.far.Serve(service, func(transport.Link) {})
	s.must(err)
	_, err = p.near.Dial(s.ctx, address, service)
	s.wantFrom(p.far, err, transport.ErrStale)

	address.Generation = 0
	_, err = p.near.Dial(s.ctx, address, service)
	s.must(err)

	s.register(p.far, c.from)
	s.wantFrom(p.far, s.read(p, c.Piece), transport.ErrStale)
	s.works(p)
}

func closeWhileBusy(s *suite) {
	p, valve := s.valvedPair(transport.Config{Name: "near"})
	var ends atomic.Int32
	_, err := p.near.OnClose(func() { ends.Add(1) })
	s.must(err)
	forget, err := p.near.OnClose(func() { s.Error("a forgotten function was called") })
	s.must(err)
	forget()

	c := s.copying(p, p.large())
	result := valve.stall(func() error { return s.read(p, c.Piece) })
	closed := inBackground(p.near.Close)
	s.must(p.near.Close())
	landed := c.to.bytes()
	if ends.Load() != 1 {
		s.Fatalf("Close returned after %d calls of the OnClose function", ends.Load())
	}
	s.must(<-closed)

	valve.open()
	s.interrupted(p, <-result, transport.ErrClosed, landed, c.want)
	s.ended(p, c.Piece, transport.ErrClosed)
	_, err = p.back.Receive(s.ctx)
	s.wantFrom(p.near, err, transport.ErrPeerLost)
	s.equal(c.to.bytes(), landed)
}

func useAfterClose(s *suite) {
	p := s.pair()
	c := s.copying(p, 100)
	s.must(p.link.Close())
	s.must(p.link.Close())
	s.ended(p, c.Piece, transport.ErrClosed)

	s.must(p.near.Close())
	p.near.Deregister(c.Local)
	_, register := p.near.Register(c.to.Memory)
	_, dial := p.near.Dial(s.ctx, p.far.Address(), service)
	_, serve := p.near.Serve(service, func(transport.Link) {})
	_, onClose := p.near.OnClose(func() {})
	for i, err := range []error{register, dial, serve, onClose} {
		if !errors.Is(err, transport.ErrClosed) {
			s.Errorf("call %d on a closed endpoint: got %v", i, err)
		}
	}
}
