package conformance

import (
	"math"
	"math/rand/v2"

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
		copy(want[to][next[to]:], regions[from].want[source:][:length])
		next[to], source = next[to]+length, source+length
	}
	s.must(s.read(p, pieces...))
	s.equal(regions[0].to.bytes(), want[0])
	s.equal(regions[1].to.bytes(), want[1])
	s.must(s.read(p))
}

// tinyPieces is the pattern of one head among several in token-major blocks, at either end or both.
func tinyPieces(s *suite) {
	const count, size = 9000, 64
	p := s.pair()
	for _, strides := range [][2]int64{{1, 3}, {3, 1}, {2, 3}} {
		c := s.copying(p, 3*count*size)
		pieces, want := make([]transport.Piece, count), make([]byte, len(c.want))
		for i := range int64(count) {
			to, from := i*size*strides[0], i*size*strides[1]
			pieces[i] = transport.Piece{Local: c.Local, LocalOffset: to, Remote: c.Remote, RemoteOffset: from, Length: size}
			copy(want[to:], c.want[from:][:size])
		}
		s.must(s.read(p, pieces...))
		s.equal(c.to.bytes(), want)
	}
}

// mixedMemory reads between the subject's kind of memory and the others, each alone and all at once.
func mixedMemory(s *suite) {
	p := s.pair()
	var copies []copying
	var pieces []transport.Piece
	for _, other := range []Memory{Plain, Allocated} {
		copies = append(copies, s.copyingBetween(p, 70_000, s.Memory, other), s.copyingBetween(p, 70_000, other, s.Memory))
	}
	for _, c := range copies {
		s.must(s.read(p, c.Piece))
		s.equal(c.to.bytes(), c.want)
		c.to.clear()
		pieces = append(pieces, c.Piece)
	}
	s.must(s.read(p, pieces...))
	for _, c := range copies {
		s.equal(c.to.bytes(), c.want)
	}
}

// manyRegions reads from a region for each tensor of a model, of which some are empty.
func manyRegions(s *suite) {
	const count, size = 300, 4096
	p := s.pair()
	c := s.copying(p, count*size)
	pieces := []transport.Piece{{Local: s.register(p.near, c.to.slice(0, 0)), Remote: s.register(p.far, c.from.slice(0, 0))}}
	for offset := int64(0); offset < c.Length; offset += size {
		pieces = append(pieces, transport.Piece{Local: c.Local, LocalOffset: offset, Remote: s.register(p.far, c.from.slice(offset, size)), Length: size})
	}
	s.must(s.read(p, pieces...))
	s.equal(c.to.bytes(), c.want)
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
		s.equal(c.to.bytes(), c.want)
	}
}

func pieceOutOfRange(s *suite) {
	p := s.pair()
	// The regions are windows on larger memory, so that a stray access would succeed.
	from, to := s.area(p.far, s.Memory, random(300)), s.area(p.near, s.Memory, make([]byte, 300))
	local, remote := s.register(p.near, to.slice(100, 100)), s.register(p.far, from.slice(100, 100))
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
	s.equal(to.bytes(), make([]byte, 300))
}

func staleRegion(s *suite) {
	p := s.pair()
	c := s.copying(p, 100)
	s.must(s.read(p, c.Piece)) // So that the near end knows the region's key or mapping.
	p.far.Deregister(c.Remote)
	remote := s.register(p.far, c.from)
	s.wantFrom(p.far, s.read(p, c.Piece), transport.ErrStale)
	p.far.Deregister(c.Remote) // It must not touch the new registration.

	c.to.clear()
	c.Remote = remote
	p.near.Deregister(c.Local)
	local := s.register(p.near, c.to)
	s.wantFrom(p.far, s.read(p, c.Piece), transport.ErrStale)
	s.equal(c.to.bytes(), make([]byte, 100))

	c.Local = local
	s.must(s.read(p, c.Piece))
	s.equal(c.to.bytes(), c.want)
}
