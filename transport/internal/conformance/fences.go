package conformance

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/muster/muster/transport"
)

// interrupted checks the end of a read that was interrupted: it
// failed with the cause, unless it had got everything already.
func (s *suite) interrupted(p pair, err, cause error, got, want []byte) {
	s.Helper()
	if err == nil {
		s.equal(got, want)
	} else {
		s.wantFrom(p.far, err, cause)
	}
}

func canceledReadNeverLands(s *suite) {
	p, valve := s.valvedPair(transport.Config{Name: "near"})
	c := s.copying(p, p.large())
	ctx, cancel := context.WithCancel(s.ctx)
	result := valve.stall(func() error { return p.link.Read(ctx, []transport.Piece{c.Piece}, now) })
	cancel()
	s.interrupted(p, <-result, context.Canceled, c.to.bytes(), c.want)

	c.to.clear()
	valve.open()
	s.works(p)
	s.equal(c.to.bytes(), make([]byte, c.Length))
}

func deregisterDestinationInRead(s *suite) {
	p, valve := s.valvedPair(transport.Config{Name: "near"})
	c := s.copying(p, p.large())
	result := valve.stall(func() error { return s.read(p, c.Piece) })
	p.near.Deregister(c.Local)
	landed := c.to.bytes()

	valve.open()
	s.interrupted(p, <-result, transport.ErrStale, landed, c.want)
	s.works(p)
	s.equal(c.to.bytes(), landed)
}

func deregisterSourceInRead(s *suite) {
	p, valve := s.valvedPair(transport.Config{Name: "near"})
	c := s.copying(p, p.large())
	result := valve.stall(func() error { return s.read(p, c.Piece) })
	p.far.Deregister(c.Remote)
	c.from.clear()

	valve.open()
	s.interrupted(p, <-result, transport.ErrStale, c.to.bytes(), c.want)
	s.works(p)
}

// interruptedAtRandom is the three tests above for bytes that pass no valve. The
// pause only picks a moment within the read: the outcome must be right for any.
func interruptedAtRandom(s *suite) {
	p := s.pair()
	c := s.copying(p, severalSteps)
	zeros := make([]byte, c.Length)
	start := time.Now()
	s.must(s.read(p, c.Piece))
	whole := time.Since(start)

	for round := range 9 {
		c.to.clear()
		bystander := s.copying(p, 100_000)
		ctx, cancel := context.WithCancel(s.ctx)
		result := inBackground(func() error { return p.link.Read(ctx, []transport.Piece{c.Piece}, now) })
		other := inBackground(func() error { return s.read(p, bystander.Piece) })
		time.Sleep(rand.N(whole/2 + 1))
		switch round % 3 {
		case 0:
			cancel()
			s.interrupted(p, <-result, context.Canceled, c.to.bytes(), c.want)
			c.to.clear()
		case 1:
			p.near.Deregister(c.Local)
			landed := c.to.bytes()
			c.to.clear()
			s.interrupted(p, <-result, transport.ErrStale, landed, c.want)
			c.Local = s.register(p.near, c.to)
		case 2:
			p.far.Deregister(c.Remote)
			c.from.clear()
			s.interrupted(p, <-result, transport.ErrStale, c.to.bytes(), c.want)
			c.to.clear()
			c.from.set(c.want)
			c.Remote = s.register(p.far, c.from)
		}
		cancel()
		s.must(<-other)
		s.equal(bystander.to.bytes(), bystander.want)
		s.works(p)
		s.equal(c.to.bytes(), zeros)
	}
}
