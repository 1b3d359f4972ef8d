package kvcache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

const (
	// maxReaders is how many reads one request has under way, so that the link
	// does not idle between layers.
	maxReaders = 2
	// readPieces is about how many pieces are read at once. Small layers share a read.
	readPieces = 1024
)

// An Arrival is the destination's end of a transfer. End it with Wait or Cancel.
type Arrival struct {
	transfer
	after transport.After

	// Set when the push begins.
	source      *source
	push        uint64
	reads       context.Context
	cancelReads context.CancelFunc

	written layerSet
	unread  []int // Layers that are written, and that no reader has taken.
	readers int
	failure error // Once set, the last reader to return ends the arrival.
}

// source is where a request's blocks are in the peer's memory.
type source struct {
	layout  layout
	regions []transport.Region
	blocks  []int
}

// Expect says which blocks a request goes to, and holds them for it. Call it
// before the peer pushes. It links to the peer, so that the request fails if the
// peer is lost, even before it pushes. The context bounds only this call.
func (c *Cache) Expect(ctx context.Context, request Request) (*Arrival, error) {
	return c.ExpectAfter(ctx, request, transport.After{})
}

// ExpectAfter is Expect for blocks that some device work may still be using.
func (c *Cache) ExpectAfter(ctx context.Context, request Request, after transport.After) (*Arrival, error) {
	t, err := c.newTransfer(ctx, "receive", Decode, request)
	if err != nil {
		return nil, err
	}
	if err := c.checkAfter(after); err != nil {
		return nil, t.explain(err)
	}
	e := c.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.expected[request.ID] != nil {
		return nil, t.explain(fmt.Errorf("its ID is %w by a request that is still expected", ErrBusy))
	}
	if err := t.hold(true); err != nil {
		return nil, t.explain(err)
	}
	a := &Arrival{transfer: t, after: after, written: newLayerSet(c.layout.Geometry.Layers)}
	e.expected[request.ID] = a
	return a, nil
}

// Wait succeeds when the request is whole: every layer is in its blocks, and the
// source has confirmed that it held them unchanged. If the context ends first,
// it cancels the arrival. Nothing is written to the blocks once it returns.
func (a *Arrival) Wait(ctx context.Context) (transport.Result, error) {
	return a.wait(ctx, func() {
		a.abort(expired(ctx, fmt.Sprintf("%s to push, with %s", a.peer.link.Peer(), &a.written)))
	})
}

// Done is closed when the arrival has ended, so that Wait would not block.
func (a *Arrival) Done() <-chan struct{} { return a.done }

// Cancel ends the arrival, unless it has ended, without waiting for the peer.
// Nothing is written to the blocks once it returns, so they may be used again.
func (a *Arrival) Cancel() { a.cancel(func() { a.abort(ErrCanceled) }) }

// readLayers is a reader: it runs while there are layers to take.
func (a *Arrival) readLayers() {
	var pieces []transport.Piece
	mu := &a.cache.engine.mu
	mu.Lock()
	defer mu.Unlock()
	for len(a.unread) > 0 && a.failure == nil {
		n := min(len(a.unread), 1+readPieces/(2*len(a.request.Blocks)+1))
		layers := a.unread[:n]
		a.unread = a.unread[n:]
		mu.Unlock()
		pieces = a.piecesOf(layers, pieces)
		err := a.peer.link.Read(a.reads, pieces, a.after)
		mu.Lock()
		if err != nil {
			a.abort(err)
		}
	}
	a.readers--
	switch {
	case a.readers > 0:
	case a.failure != nil:
		a.end(a.failure)
	case a.written.whole():
		a.peer.post(&datapb.CacheNotice{Push: a.push, Step: &datapb.CacheNotice_Arrived{Arrived: true}}, transport.After{})
	}
}

func (a *Arrival) piecesOf(layers []int, reuse []transport.Piece) []transport.Piece {
	pieces := slices.Grow(reuse[:0], 2*len(layers)*len(a.request.Blocks))
	to, from := &a.cache.layout, &a.source.layout
	for _, layer := range layers {
		for tensor := 2 * layer; tensor < 2*layer+2; tensor++ {
			for i, block := range a.request.Blocks {
				pieces = append(pieces, transport.Piece{
					Local: a.cache.regions[tensor], LocalOffset: to.offset(block),
					Remote: a.source.regions[tensor], RemoteOffset: from.offset(a.source.blocks[i]),
					Length: to.blockSize,
				})
			}
		}
	}
	return pieces
}

// The methods below need the engine's mutex.

// begin matches a peer's push with the arrival that expects it, or refuses it.
func (p *peer) begin(push uint64, begin *datapb.PushBegin) {
	e := p.engine
	a := e.expected[begin.Request]
	var refusal error
	switch {
	case e.role == Prefill:
		refusal = fmt.Errorf("%w: it is a %s engine, and takes no blocks", ErrRole, e.role)
	case a == nil || a.failure != nil:
		refusal = fmt.Errorf("%w: it was canceled, or Expect has not been called yet", ErrNotExpected)
	case a.peer.link.Peer().Generation != p.link.Peer().Generation:
		refusal = fmt.Errorf("%w from %s, but from %s", ErrNotExpected, p.link.Peer(), a.peer.link.Peer())
	case a.source != nil || p.arrivals[push] != nil:
		refusal = fmt.Errorf("%w twice: another push of it is under way", ErrNotExpected)
	default:
		if a.source, refusal = a.match(begin); refusal != nil {
			a.abort(refusal)
		}
	}
	if refusal != nil {
		p.refuse(push, refusal)
		return
	}
	a.peer, a.push, p.arrivals[push] = p, push, a
	a.reads, a.cancelReads = context.WithCancel(context.Background())
	p.post(&datapb.CacheNotice{Push: push, Step: &datapb.CacheNotice_Accepted{Accepted: true}}, transport.After{})
}

func (p *peer) refuse(push uint64, cause error) {
	abort := &datapb.CacheNotice_DestinationAbort{DestinationAbort: encodeAbort(cause)}
	p.post(&datapb.CacheNotice{Push: push, Step: abort}, transport.After{})
}

func (a *Arrival) match(begin *datapb.PushBegin) (*source, error) {
	from, to := a.peer.link.Peer(), a.cache.engine.Address()
	s := &source{regions: convert[transport.Region](begin.Regions), blocks: convert[int](begin.Blocks)}
	var err error
	if s.layout, err = decodeLayout(begin.Cache); err == nil {
		err = s.layout.checkBlocks(s.blocks)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %s cannot use the description from %s: %w", ErrMismatch, to, from, err)
	case !s.layout.sameBlocks(a.cache.layout) || len(s.regions) != len(a.cache.regions):
		return nil, fmt.Errorf("%w: %s has %s; %s has %s", ErrMismatch, from, s.layout, to, a.cache.layout)
	case len(s.blocks) != len(a.request.Blocks):
		return nil, fmt.Errorf("%w: %s pushes %d blocks; %s expects %d", ErrMismatch, from, len(s.blocks), to, len(a.request.Blocks))
	}
	return s, nil
}

func (a *Arrival) handle(notice *datapb.CacheNotice) {
	if a.failure != nil {
		return
	}
	switch step := notice.Step.(type) {
	case *datapb.CacheNotice_Layer:
		if err := a.written.add(int(step.Layer)); err != nil {
			a.abort(a.peer.blame(err))
			return
		}
		if a.written.count == 1 {
			a.start = time.Now()
		}
		a.unread = append(a.unread, int(step.Layer))
		if a.readers < maxReaders {
			a.readers++
			a.cache.engine.running.Go(a.readLayers)
		}
	case *datapb.CacheNotice_Held:
		if !a.written.whole() || a.readers > 0 {
			a.abort(a.peer.blame(errors.New("it confirmed a request that had not arrived")))
			return
		}
		a.peer.post(&datapb.CacheNotice{Push: a.push, Step: &datapb.CacheNotice_Finished{Finished: true}}, transport.After{})
		a.end(nil)
	case *datapb.CacheNotice_SourceAbort:
		a.abort(a.peer.blame(abortError{step.SourceAbort}))
	}
}

// abort ends the arrival as soon as its readers have returned, which needs nothing of the peer.
func (a *Arrival) abort(cause error) {
	if a.failure != nil || a.finished() {
		return
	}
	a.failure = cause
	if a.source != nil {
		a.cancelReads()
		a.peer.refuse(a.push, cause)
	}
	if a.readers == 0 {
		a.end(cause)
	}
}

func (a *Arrival) end(err error) {
	if a.source != nil {
		a.cancelReads()
		delete(a.peer.arrivals, a.push)
	}
	delete(a.cache.engine.expected, a.request.ID)
	a.finish(err)
}
