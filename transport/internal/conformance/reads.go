package conformance

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/muster/muster/transport"
)

// scatteredPieces holds reads to a plain copy: empty, tiny and huge pieces, in
// several regions, that are neighbours on one side, on both or on neither.
func scatteredPieces(s *suite) {
	p := s.pair()
	regions := []copying{s.copying(p, 10<<20), s.copying(p, 10<<20)}
	want := [][]byte{make([]byte, 10<<20), make([]byte, 10<<20)}
	rng := rand.New(rand.NewPCG(1, 2))
	var pieces []transport.Piece
	var to, from int
	var next [2]int64
	var source int64
	for i := range 6000 {
		length := rng.Int64N(600)
		if i == 4000 {
			length = 5<<20 + 1
		}
		if rng.IntN(2) == 0 {
			to = rng.IntN(2)
			next[to] += rng.Int64N(100)
		}
		if rng.IntN(2) == 0 || i == 4000 {
			from, source = rng.IntN(2), rng.Int64N(4<<20)
		}
		pieces = append(pieces, transport.Piece{
			Local: regions[to].Local, LocalOffset: next[to], Remote: regions[from].Remote, RemoteOffset: source, Length: length,
		})
		copy(want[to][next[to]:], regions[from].from[source:][:length])
		next[to], source = next[to]+length, source+length
	}
	s.must(s.read(p, pieces...))
	s.equal(regions[0].to, want[0])
	s.equal(regions[1].to, want[1])
	s.must(s.read(p))
}

func concurrentReadsBothWays(s *suite) {
	p := s.pair()
	var copies []copying
	var results []<-chan error
	for i := range 40 {
		side := p
		if i%2 == 1 {
			side = pair{near: p.far, far: p.near, link: p.back}
		}
		c := s.copying(side, 1+i*20_000)
		copies = append(copies, c)
		results = append(results, inBackground(func() error { return s.read(side, c.Piece) }))
	}
	for i, c := range copies {
		s.must(<-results[i])
		s.equal(c.to, c.from)
	}
}

func pieceOutOfRange(s *suite) {
	p := s.pair()
	// The regions are windows on larger memory, so that a stray access would succeed.
	from, to := random(300), make([]byte, 300)
	local, remote := s.register(p.near, to[100:200]), s.register(p.far, from[100:200])
	for _, piece := range []transport.Piece{
		{RemoteOffset: 91, Length: 10},
		{RemoteOffset: -1, Length: 10},
		{RemoteOffset: math.MaxInt64, Length: 10},
		{LocalOffset: 91, Length: 10},
		{LocalOffset: -1, Length: 10},
		{LocalOffset: 1, RemoteOffset: 1, Length: math.MaxInt64},
		{Length: -1},
	} {
		piece.Local, piece.Remote = local, remote
		s.wantFrom(p.far, s.read(p, piece), transport.ErrOutOfRange)
	}
	s.works(p)
	s.equal(to, make([]byte, 300))
}

func staleRegion(s *suite) {
	p := s.pair()
	c := s.copying(p, 100)
	p.far.Deregister(c.Remote)
	remote := s.register(p.far, c.from)
	s.wantFrom(p.far, s.read(p, c.Piece), transport.ErrStale)
	p.far.Deregister(c.Remote) // It must not touch the new registration.

	c.Remote = remote
	p.near.Deregister(c.Local)
	local := s.register(p.near, c.to)
	s.wantFrom(p.far, s.read(p, c.Piece), transport.ErrStale)
	s.equal(c.to, make([]byte, 100))

	c.Local = local
	s.must(s.read(p, c.Piece))
	s.equal(c.to, c.from)
}

// interrupted checks the end of a read that was interrupted in a valve: it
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
	p, valve := s.valvedPair(Options{Name: "near"})
	c := s.copying(p, large)
	ctx, cancel := context.WithCancel(s.ctx)
	result := valve.stall(func() error { return p.link.Read(ctx, []transport.Piece{c.Piece}, now) })
	cancel()
	s.interrupted(p, <-result, context.Canceled, c.to, c.from)

	clear(c.to)
	valve.open()
	s.works(p)
	s.equal(c.to, make([]byte, large))
}

func deregisterDestinationInRead(s *suite) {
	p, valve := s.valvedPair(Options{Name: "near"})
	c := s.copying(p, large)
	result := valve.stall(func() error { return s.read(p, c.Piece) })
	p.near.Deregister(c.Local)
	landed := slices.Clone(c.to)

	valve.open()
	s.interrupted(p, <-result, transport.ErrStale, landed, c.from)
	s.works(p)
	s.equal(c.to, landed)
}

func deregisterSourceInRead(s *suite) {
	p, valve := s.valvedPair(Options{Name: "near"})
	c := s.copying(p, large)
	want := slices.Clone(c.from)
	result := valve.stall(func() error { return s.read(p, c.Piece) })
	p.far.Deregister(c.Remote)
	clear(c.from)

	valve.open()
	s.interrupted(p, <-result, transport.ErrStale, c.to, want)
	s.works(p)
}
