package kvcache

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
)

// A Departure is the source's end of a transfer. Say which layers are ready with
// Write, and end it with Wait or Cancel. Until then, layers that have been written
// must not change.
type Departure struct {
	transfer
	legs      []*outbound
	accepted  chan struct{} // Of a push. It is closed when every destination has accepted.
	peerCount int           // The TP size of the destination.
	written   layerSet      // By the application.
	ready     layerSet      // Written, and with their device work done.
	pending   []pending
	onFinish  func()
}

// pending is layers, or none, that are ready once some device work and all before it is done.
type pending struct {
	layers []Layers
	mark   *cuda.Event
}

func (c *Cache) newDeparture(verb string) *Departure {
	d := &Departure{transfer: transfer{cache: c, verb: verb, work: Prefill}}
	d.side = d
	return d
}

// Push starts to send blocks to the ranks that need them. It returns once each of
// those has called [Cache.Expect] and found that both ends match; nothing moves
// until a layer is written. The context bounds only this call. If no rank reads from
// this one, the departure has succeeded already, and writing its layers does nothing.
// A push whose Expect has failed meanwhile is told why, so give each attempt its own ID.
func (c *Cache) Push(ctx context.Context, request Request) (*Departure, error) {
	d := c.newDeparture("push")
	d.accepted = make(chan struct{})
	if err := d.open(ctx, request, false); err != nil {
		return nil, err
	}
	select {
	case <-d.accepted:
		return d, nil
	case <-d.done:
	case <-ctx.Done():
		d.cancel(ctx.Err())
	}
	if d.err != nil {
		return nil, d.err
	}
	return d, nil
}

// Offer holds blocks for the ranks that will [Cache.Pull] the request, and returns
// without waiting for them. Layers move once they are written, and the departure
// succeeds when every rank that reads from this one has them all.
//
// A peer with no ID stands for whoever pulls as that rank, and no Peers at all for
// an instance of this one's TP size. Nothing tells of the death of such a peer
// before it pulls, so bound the offer with a Timeout or with Wait's context.
func (c *Cache) Offer(ctx context.Context, request Request) (*Departure, error) {
	d := c.newDeparture("offer")
	if err := d.open(ctx, request, true); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Departure) open(ctx context.Context, request Request, offer bool) error {
	s, err := d.prepare(ctx, request, offer)
	e := d.cache.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil && offer && e.offered[d.id] != nil {
		err = fmt.Errorf("its ID is %w by a request that is still offered", ErrBusy)
	}
	if err == nil {
		err = d.setOut(s)
	}
	if err != nil {
		s.mark.Close()
		return d.explain(err)
	}
	switch {
	case len(d.legs) == 0:
		d.conclude()
	case offer:
		e.offered[d.id] = d
		d.wake()
	default:
		for _, out := range d.legs {
			out.begin(out.link, e.nextLeg(pushed))
		}
	}
	return nil
}

// Write says that one layer of the request's blocks is ready, and returns at once:
// the layer moves while the next is computed. Write each layer of the request once,
// in any order. Layers have their numbers in the cache.
func (d *Departure) Write(layer int) error { return d.WriteAfter(layer, transport.After{}) }

// WriteAfter is Write for a layer that is ready once some device work is done.
// The call captures the work, and waits for none of it.
func (d *Departure) WriteAfter(layer int, after transport.After) error {
	return d.WriteLayers(Layers{First: layer, Count: 1}, after)
}

// WriteAll is Write for every layer that has not been written yet.
func (d *Departure) WriteAll() error { return d.WriteLayers(Layers{}, transport.After{}) }

// WriteLayers is WriteAfter for a range of layers. The zero range stands for all that have not been written yet.
func (d *Departure) WriteLayers(span Layers, after transport.After) error {
	mark, err := d.cache.mark(after)
	d.cache.engine.mu.Lock()
	defer d.cache.engine.mu.Unlock()
	layers, refusal := d.unwritten(span)
	if err = cmp.Or(d.failure, err, refusal); err != nil {
		mark.Close()
		return d.explain(err)
	}
	for _, l := range layers {
		d.written.add(l)
	}
	d.release(pending{layers, mark})
	return nil
}

// Wait succeeds when every layer is in the memory of every rank that reads from
// this one. If the context ends first, it cancels the departure. The blocks are
// free to change once it returns.
//
// If a link is lost just after the last layer has arrived, the two ends may
// disagree. Only [Arrival.Wait] says whether a destination may use its blocks.
func (d *Departure) Wait(ctx context.Context) (transport.Result, error) { return d.wait(ctx) }

// Done is closed when the departure has ended, so that Wait would not block.
func (d *Departure) Done() <-chan struct{} { return d.done }

// Cancel ends the departure, unless it has ended, without waiting for any peer.
// The blocks are free to change once it returns: no peer accepts what it reads
// from them afterwards.
func (d *Departure) Cancel() { d.cancel(nil) }

// awaitDevice runs while there is pending work. Each departure waits by itself,
// so that one request's slow kernel holds up no other.
func (d *Departure) awaitDevice() {
	mu := &d.cache.engine.mu
	mu.Lock()
	defer mu.Unlock()
	for ; len(d.pending) > 0; d.pending = d.pending[1:] {
		next := d.pending[0]
		mu.Unlock()
		err := next.mark.Wait(d.life)
		next.mark.Close()
		mu.Lock()
		if err != nil {
			d.abort(fmt.Errorf("wait for device work: %w", err))
		}
		d.announce(next.layers)
	}
}

// The methods below need the engine's mutex.

func (d *Departure) setOut(s start) error {
	if err := d.begin(s); err != nil {
		return err
	}
	d.written, d.ready = newLayerSet(d.layers.Count), newLayerSet(d.layers.Count)
	d.peerCount = len(d.peerIDs)
	for _, l := range s.legs {
		d.legs = append(d.legs, &outbound{leg: l, departure: d})
	}
	d.release(pending{mark: s.mark})
	return nil
}

// unwritten checks a range of the cache's layers, and counts it from the request's first.
func (d *Departure) unwritten(span Layers) ([]Layers, error) {
	if span == (Layers{}) {
		return d.written.ranges(false), nil
	}
	own := Layers{First: span.First - d.layers.First, Count: span.Count}
	if !own.within(d.layers.Count) {
		return nil, fmt.Errorf("a range of %d from layer %d is %w: the request has layers %d to %d",
			span.Count, span.First, transport.ErrOutOfRange, d.layers.First, d.layers.First+d.layers.Count-1)
	}
	if i := slices.Index(d.written.has[own.First:][:own.Count], true); i >= 0 {
		return nil, fmt.Errorf("layer %d was written twice", span.First+i)
	}
	return []Layers{own}, nil
}

// release announces layers, now or when their turn comes. It takes over the mark.
func (d *Departure) release(p pending) {
	switch {
	case d.life.Err() != nil:
		p.mark.Close()
	case p.mark == nil && len(d.pending) == 0:
		d.announce(p.layers)
	default:
		if d.pending = append(d.pending, p); len(d.pending) == 1 {
			d.cache.engine.running.Go(d.awaitDevice)
		}
	}
}

func (d *Departure) announce(layers []Layers) {
	if d.life.Err() != nil {
		return
	}
	for _, l := range layers {
		d.ready.add(l)
	}
	for _, out := range d.legs {
		if out.begun {
			out.announce(layers)
		}
	}
}

func (d *Departure) awaited() string {
	for _, out := range d.legs {
		switch {
		case out.over:
		case out.link == nil:
			return fmt.Sprintf("rank %d of %d to pull", out.rank, len(d.peerIDs))
		case !out.begun:
			return out.link.name() + " to pull"
		case !out.accepted:
			return out.link.name() + " to expect it"
		case len(d.pending) > 0:
			return "device work, with " + d.written.String()
		default:
			return fmt.Sprintf("%s to read, with %s", out.link.name(), &d.written)
		}
	}
	return "nothing"
}

// lose does not fail a departure for a peer that left once it had its part.
func (d *Departure) lose(l *link, cause error) {
	for _, out := range d.legs {
		switch {
		case out.link != l || out.over:
		case out.arrived:
			out.succeed()
		default:
			d.abort(cause)
		}
	}
}

func (d *Departure) abort(cause error) {
	if !d.fail(cause) {
		return
	}
	for _, out := range d.legs {
		if out.begun && !out.over {
			out.link.abortAsSource(out.number, cause)
		} else if !out.begun {
			d.miss(out.leg)
		}
		out.close()
	}
	d.conclude()
}

func (d *Departure) conclude() {
	if e := d.cache.engine; e.offered[d.id] == d {
		delete(e.offered, d.id)
	}
	if d.onFinish != nil {
		d.onFinish()
	}
	d.finish()
}
