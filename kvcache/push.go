package kvcache

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// A Push is the source's end of a transfer. End it with Wait or Cancel.
type Push struct {
	transfer
	id       uint64
	accepted chan struct{}
	written  layerSet
	arrived  bool // The destination has it all, and has been told that it is good.
}

// Push starts to send blocks to a peer that already expects the request. It
// returns once the peer has found that both ends match; nothing moves until
// [Push.Write]. The context bounds only this call.
func (c *Cache) Push(ctx context.Context, request Request) (*Push, error) {
	t, err := c.newTransfer(ctx, "push", Prefill, request)
	if err != nil {
		return nil, err
	}
	accepted := make(chan struct{})
	p := &Push{transfer: t, accepted: accepted, written: newLayerSet(c.layout.Geometry.Layers)}
	if err := p.begin(); err != nil {
		return nil, p.explain(err)
	}
	select {
	case <-accepted:
		return p, nil
	case <-p.done:
	case <-ctx.Done():
		p.cancel(func() { p.abort(expired(ctx, p.peer.link.Peer().String()+" to accept")) })
	}
	return nil, p.err
}

func (p *Push) begin() error {
	begin := &datapb.PushBegin{
		Request: p.request.ID,
		Cache:   p.cache.layout.encode(),
		Regions: convert[uint64](p.cache.regions),
		Blocks:  convert[int64](p.request.Blocks),
	}
	e := p.cache.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := p.hold(false); err != nil {
		return err
	}
	e.lastPush++
	p.id = e.lastPush
	p.peer.pushes[p.id] = p
	p.peer.post(&datapb.CacheNotice{Push: p.id, Step: &datapb.CacheNotice_Begin{Begin: begin}}, transport.After{})
	return nil
}

func convert[To, From ~int | ~int64 | ~uint64](from []From) []To {
	to := make([]To, len(from))
	for i, n := range from {
		to[i] = To(n)
	}
	return to
}

// Write says that one layer of the request's blocks is ready, and returns at
// once: the layer moves while the next is computed. It must not change until
// the push has ended. Write each layer once, in any order.
func (p *Push) Write(layer int) error { return p.WriteAfter(layer, transport.After{}) }

// WriteAfter is Write for a layer that is ready once some device work is done.
func (p *Push) WriteAfter(layer int, after transport.After) error {
	if err := p.cache.checkAfter(after); err != nil {
		return p.explain(err)
	}
	p.cache.engine.mu.Lock()
	defer p.cache.engine.mu.Unlock()
	if p.err != nil {
		return p.err
	}
	if err := p.written.add(layer); err != nil {
		return p.explain(err)
	}
	if p.written.count == 1 {
		p.start = time.Now()
	}
	p.peer.post(&datapb.CacheNotice{Push: p.id, Step: &datapb.CacheNotice_Layer{Layer: uint32(layer)}}, after)
	return nil
}

// Wait succeeds when every layer is in the peer's memory. If the context ends
// first, it cancels the push. The blocks are free to change once it returns.
//
// If the link is lost just after the last layer has arrived, the two ends may
// disagree. Only [Arrival.Wait] says whether the destination may use its blocks.
func (p *Push) Wait(ctx context.Context) (transport.Result, error) {
	return p.wait(ctx, func() {
		p.abort(expired(ctx, fmt.Sprintf("%s to read, with %s", p.peer.link.Peer(), &p.written)))
	})
}

// Done is closed when the push has ended, so that Wait would not block.
func (p *Push) Done() <-chan struct{} { return p.done }

// Cancel ends the push, unless it has ended, without waiting for the peer. The
// blocks are free to change once it returns: the peer never accepts what it
// reads from them afterwards.
func (p *Push) Cancel() { p.cancel(func() { p.abort(ErrCanceled) }) }

// The methods below need the engine's mutex.

func (p *Push) handle(notice *datapb.CacheNotice) {
	switch step := notice.Step.(type) {
	case *datapb.CacheNotice_Accepted:
		if p.accepted != nil {
			close(p.accepted)
			p.accepted = nil
		}
	case *datapb.CacheNotice_Arrived:
		if !p.written.whole() {
			p.abort(p.peer.blame(errors.New("it claims layers that were not written")))
			return
		}
		// Ending only on the answer keeps a source that exits at once from losing this notice.
		p.arrived = true
		p.peer.post(&datapb.CacheNotice{Push: p.id, Step: &datapb.CacheNotice_Held{Held: true}}, transport.After{})
	case *datapb.CacheNotice_Finished:
		if p.arrived {
			p.end(nil)
		}
	case *datapb.CacheNotice_DestinationAbort:
		p.end(p.peer.blame(abortError{step.DestinationAbort}))
	}
}

// peerLost does not fail a push for a peer that left once it had the request.
func (p *Push) peerLost() {
	if p.arrived {
		p.end(nil)
	} else {
		p.end(p.peer.lost)
	}
}

func (p *Push) abort(cause error) {
	if p.finished() {
		return
	}
	abort := &datapb.CacheNotice_SourceAbort{SourceAbort: encodeAbort(cause)}
	p.peer.post(&datapb.CacheNotice{Push: p.id, Step: abort}, transport.After{})
	p.end(cause)
}

func (p *Push) end(err error) {
	delete(p.peer.pushes, p.id)
	p.finish(err)
}
