package kvcache

import (
	"context"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// An Arrival is the destination's end of a transfer. End it with Wait or Cancel.
type Arrival struct {
	transfer
	legs    []*inbound
	pulls   bool
	behind  bool // It is waiting for device work.
	readers int  // The last to return ends an arrival that has failed.
}

// A Source names blocks in the caches of peers, for [Cache.PullFrom].
type Source struct {
	// Key is from [Cache.Share] or [Cache.AddKey], on each of the source's ranks.
	Key string
	// Blocks, Whole and Layers are as in a [Request], within what the key names.
	Blocks []int
	Whole  bool
	Layers Layers
}

// Expect says which blocks a request goes to when its sources [Cache.Push] it, and
// holds them for it. It links to the sources, so that the request fails if one is
// lost, even before it pushes. The context bounds only this call.
func (c *Cache) Expect(ctx context.Context, request Request) (*Arrival, error) {
	return c.newArrival(ctx, "receive", request, nil)
}

// Pull starts to read a request that its sources [Cache.Offer], now or later.
// It returns once it has links to them. The context bounds only this call.
func (c *Cache) Pull(ctx context.Context, request Request) (*Arrival, error) {
	return c.newArrival(ctx, "pull", request, &datapb.CacheAsk{})
}

// PullFrom is Pull for blocks that nobody has offered, but that have a key. The
// sources' engines hold the blocks while they are read, with no help from their
// applications. Those must have finished writing them, on the GPU too, and must
// call [Cache.Reclaim] before they write them again. A pull that comes later fails if
// the key was from [Cache.Share]. By a whole cache's key, it reads whatever is there by then.
//
// An engine of any role may pull from itself, to copy or swap blocks between its caches.
func (c *Cache) PullFrom(ctx context.Context, request Request, source Source) (*Arrival, error) {
	err := checkName("a key", source.Key)
	var s selection
	if err == nil {
		s, err = newSelection(source.Blocks, source.Whole, request.Tokens, source.Layers)
	}
	if err != nil {
		return nil, fmt.Errorf("pull request %.253q: its source: %w", request.ID, err)
	}
	return c.newArrival(ctx, "pull", request, &datapb.CacheAsk{Key: source.Key, Selection: s.encode()})
}

func (c *Cache) newArrival(ctx context.Context, verb string, request Request, ask *datapb.CacheAsk) (*Arrival, error) {
	a := &Arrival{transfer: transfer{cache: c, verb: verb, work: Decode}, pulls: ask != nil}
	a.side = a
	a.local = ask.GetKey() != "" && !slices.ContainsFunc(request.Peers, func(p Peer) bool { return p.ID != "" && p.ID != c.engine.id })
	s, err := a.prepare(ctx, request, false)
	e := c.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil && e.expected[a.id] != nil {
		err = fmt.Errorf("its ID is %w by a request that is still expected", ErrBusy)
	}
	if err == nil {
		err = a.begin(s)
	}
	if err != nil {
		s.mark.Close()
		return nil, a.explain(err)
	}
	e.expected[a.id] = a
	for _, l := range s.legs {
		a.legs = append(a.legs, &inbound{leg: l, arrival: a, written: newLayerSet(a.layers.Count)})
	}
	if a.behind = s.mark != nil; a.behind {
		e.running.Go(func() { a.awaitDevice(s.mark) })
	}
	if ask == nil {
		a.wake()
		return a, nil
	}
	ask.Request, ask.Destination = a.id, encodeRank(a.layout.Geometry.TPRank, a.layout.Geometry.TPSize)
	for _, in := range a.legs {
		in.bind(in.link, e.nextLeg(pulled))
		in.post(&datapb.CacheNotice{Step: &datapb.CacheNotice_Ask{Ask: ask}})
	}
	return a, nil
}

// Wait succeeds when the request is whole: every head of every layer is in its
// blocks, where later kernels see it, and each source has confirmed that it held
// its own unchanged. If the context ends first, it cancels the arrival. Nothing is
// written to the blocks once it returns. After an error they may hold anything.
func (a *Arrival) Wait(ctx context.Context) (transport.Result, error) { return a.wait(ctx) }

// Done is closed when the arrival has ended, so that Wait would not block.
func (a *Arrival) Done() <-chan struct{} { return a.done }

// Cancel ends the arrival, unless it has ended, without waiting for any peer.
// Nothing is written to the blocks once it returns, so they may be used again.
func (a *Arrival) Cancel() { a.cancel(nil) }

func (a *Arrival) awaitDevice(mark *cuda.Event) {
	err := mark.Wait(a.life)
	mark.Close()
	a.cache.engine.mu.Lock()
	defer a.cache.engine.mu.Unlock()
	if a.behind = false; err != nil {
		a.abort(fmt.Errorf("wait for device work: %w", err))
	}
	a.advance()
}

// The methods below need the engine's mutex.

// mayRead holds every leg back until all have matched, so that a mismatch moves nothing.
func (a *Arrival) mayRead() bool {
	return a.life.Err() == nil && !a.behind && !slices.ContainsFunc(a.legs, func(in *inbound) bool { return !in.begun })
}

func (a *Arrival) advance() {
	for _, in := range a.legs {
		in.advance()
	}
}

func (a *Arrival) awaited() string {
	for _, in := range a.legs {
		switch {
		case in.begun:
		case a.pulls:
			return in.link.name() + " to offer it"
		default:
			return in.link.name() + " to push it"
		}
	}
	if a.behind {
		return "device work"
	}
	for _, in := range a.legs {
		if !in.over {
			return fmt.Sprintf("%s, with %s", in.link.name(), &in.written)
		}
	}
	return "nothing"
}

func (a *Arrival) lose(l *link, cause error) {
	if slices.ContainsFunc(a.legs, func(in *inbound) bool { return in.link == l && !in.over }) {
		a.abort(cause)
	}
}

func (a *Arrival) abort(cause error) {
	if !a.fail(cause) {
		return
	}
	for _, in := range a.legs {
		if in.bound && !in.over {
			in.link.abortAsDestination(in.number, cause)
		} else if !in.bound {
			a.miss(in.leg)
		}
		in.close()
	}
	if a.readers == 0 {
		a.conclude()
	}
}

func (a *Arrival) conclude() {
	delete(a.cache.engine.expected, a.id)
	a.finish()
}
