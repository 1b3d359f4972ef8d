package kvcache

import (
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/kvcache/internal/plan"
	"github.com/muster/muster/transport"
)

const (
	// maxReaders is how many reads a request has under way, since one-sided back ends
	// end each with a round trip. With several sources, each has at least minReaders.
	maxReaders = 4
	minReaders = 2
	// maxSpareChunks bounds the lists of pieces that an engine keeps for later reads.
	maxSpareChunks = 32
)

// An inbound is the destination's end of a leg. All in this file but read needs the engine's mutex.
type inbound struct {
	leg
	arrival *Arrival
	bound   bool // It has a number, on its link.
	written layerSet
	walks   []*plan.Walk
	readers int
	bytes   int64
	arrived bool // It is all read, and the source has been asked whether it was good.
}

// admit gives a peer's push to the arrival that expects it, if that is there yet.
func (l *link) admit(number uint64, begin *datapb.CacheBegin) (taken bool, err error) {
	e := l.engine
	if err := e.mayDo(Decode); err != nil {
		return false, err
	}
	a := e.expected[begin.GetRequest()]
	if a == nil || a.failure != nil {
		return false, l.late(missedKey{Decode, begin.GetRequest()}, begin.GetLayout().GetRank().GetRank())
	}
	rank := slices.Index(a.peerIDs, l.peer)
	i := slices.IndexFunc(a.legs, func(in *inbound) bool { return in.rank == rank })
	switch {
	case a.pulls:
		return false, fmt.Errorf("%w as a push: %s pulls it", ErrNotExpected, e.id)
	case rank < 0:
		return false, fmt.Errorf("%w from %s, but from %s", ErrNotExpected, l.name(), a.legs[0].link.name())
	case i < 0:
		from := begin.GetLayout().GetRank()
		err := fmt.Errorf("%w: %s pushes as rank %d of TP %d; %s lists it as rank %d of %d Peers, which it does not read from, and has %s",
			ErrMismatch, l.name(), from.GetRank(), from.GetSize(), e.id, rank, len(a.peerIDs), a.layout.Geometry)
		a.abort(err)
		return false, err
	case a.legs[i].bound:
		return false, fmt.Errorf("%w twice: another push of it is under way", ErrNotExpected)
	}
	a.legs[i].bind(l, number)
	a.legs[i].begin(begin)
	return true, nil
}

func (in *inbound) bind(l *link, number uint64) {
	in.link, in.number, in.bound, l.inbound[number] = l, number, true, in
}

func (in *inbound) post(notice *datapb.CacheNotice) {
	notice.Leg = in.number
	in.link.post(notice)
}

func (in *inbound) begin(begin *datapb.CacheBegin) {
	a := in.arrival
	var err error
	if in.walks, err = a.match(in, begin); err != nil {
		a.abort(err)
		return
	}
	in.begun = true
	in.post(&datapb.CacheNotice{Step: &datapb.CacheNotice_Accepted{Accepted: true}})
	a.advance()
}

func (in *inbound) handle(notice *datapb.CacheNotice) {
	a := in.arrival
	switch step := notice.Step.(type) {
	case *datapb.CacheNotice_Begin:
		if !in.begun {
			in.begin(step.Begin)
		}
	case *datapb.CacheNotice_Layers:
		layers := decodeLayers(step.Layers)
		if !in.begun || !in.written.add(layers) {
			a.abort(in.link.blame(fmt.Errorf("it wrote %d layers from layer %d, which are not due", layers.Count, layers.First)))
			return
		}
		for _, walk := range in.walks {
			walk.Add(layers.First, layers.Count)
		}
		in.advance()
	case *datapb.CacheNotice_Held:
		if !in.arrived {
			a.abort(in.link.blame(errors.New("it confirmed a request that had not arrived")))
			return
		}
		in.post(&datapb.CacheNotice{Step: &datapb.CacheNotice_Finished{Finished: true}})
		in.close()
		if a.count(in.link, in.bytes); !slices.ContainsFunc(a.legs, func(in *inbound) bool { return !in.over }) {
			a.conclude()
		}
	case *datapb.CacheNotice_SourceAbort:
		in.close()
		a.abort(in.link.blame(abortError{step.SourceAbort}))
	}
}

// advance starts reads of what is ready, or asks the source to confirm once all is read.
func (in *inbound) advance() {
	a := in.arrival
	if !a.mayRead() || in.written.count == 0 {
		return
	}
	a.startClock()
	for in.readers < max(minReaders, maxReaders/len(a.legs)) && in.unread() {
		chunk := a.cache.engine.spareChunk()
		in.fill(chunk)
		in.readers++
		a.readers++
		a.cache.engine.running.Go(func() { in.read(chunk) })
	}
	if in.readers == 0 && in.written.whole() && !in.arrived {
		in.arrived = true
		in.post(&datapb.CacheNotice{Step: &datapb.CacheNotice_Arrived{Arrived: in.bytes}})
	}
}

func (in *inbound) unread() bool {
	return slices.ContainsFunc(in.walks, func(w *plan.Walk) bool { return !w.Idle() })
}

func (in *inbound) fill(chunk *plan.Chunk) {
	chunk.Reset()
	for _, walk := range in.walks {
		walk.Fill(chunk)
	}
	in.bytes += chunk.Bytes
}

// read is a reader: it runs while there are pieces to take.
func (in *inbound) read(chunk *plan.Chunk) {
	a, e := in.arrival, in.arrival.cache.engine
	for {
		err := in.link.Read(a.life, chunk.Pieces, transport.After{})
		e.mu.Lock()
		if err != nil {
			a.abort(in.link.blame(err))
		}
		if a.failure != nil || !in.unread() {
			break
		}
		in.fill(chunk)
		e.mu.Unlock()
	}
	defer e.mu.Unlock()
	if len(e.chunks) < maxSpareChunks {
		e.chunks = append(e.chunks, chunk)
	}
	in.readers--
	if a.readers--; a.failure != nil && a.readers == 0 {
		a.conclude()
	}
	in.advance()
}

func (e *Engine) spareChunk() (chunk *plan.Chunk) {
	if n := len(e.chunks); n > 0 {
		chunk, e.chunks = e.chunks[n-1], e.chunks[:n-1]
		return chunk
	}
	return &plan.Chunk{}
}

func (in *inbound) close() {
	if in.bound && !in.over {
		delete(in.link.inbound, in.number)
	}
	in.over = true
}
