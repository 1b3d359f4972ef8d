package kvcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/kvcache/internal/holds"
	"github.com/muster/muster/transport"
)

// A side is what a departure and an arrival each do in their own way, under the engine's mutex.
type side interface {
	// abort ends the transfer as soon as it no longer touches its blocks, which needs nothing of a peer.
	abort(cause error)
	// lose tells of a link that has ended, which may be none of the transfer's.
	lose(l *link, cause error)
	// awaited says what the transfer is waiting for.
	awaited() string
}

// transfer is what a departure and an arrival share. The engine's mutex guards it until done is closed.
type transfer struct {
	side
	end
	cache   *Cache
	verb    string // For errors.
	id      string
	work    Role     // Prefill for a departure, and Decode for an arrival.
	local   bool     // It is a pull by key within the engine, which any role may make.
	peerIDs []string // By rank.
	hold    holds.Hold
	timer   *time.Timer

	life     context.Context // Ends with the first failure, or with the transfer.
	stop     context.CancelFunc
	failure  error
	start    time.Time // Of the first layer.
	backends []string
	done     chan struct{}
	result   transport.Result
	err      error
}

// A leg is the part of a transfer that joins this rank to one of the other end's.
type leg struct {
	rank   int
	link   *link // Nil while an offer waits for a reader that it does not name.
	number uint64
	begun  bool // The source has said where its blocks are.
	over   bool
}

// A start is what a transfer gathers before it takes the engine's mutex.
type start struct {
	legs     []leg
	mark     *cuda.Event
	deadline time.Time // Zero for none.
}

// prepare checks a request, captures its device work, and links to the ranks
// that it needs. Only an offer may leave those unnamed.
func (t *transfer) prepare(ctx context.Context, r Request, offer bool) (s start, err error) {
	c := t.cache
	if t.id, t.layout = r.ID, c.layout; r.Timeout != 0 {
		var cancel context.CancelFunc
		s.deadline = time.Now().Add(r.Timeout)
		ctx, cancel = context.WithDeadline(ctx, s.deadline)
		defer cancel()
	}
	c.engine.mu.Lock()
	err = t.allowed()
	c.engine.mu.Unlock()
	if err = cmp.Or(err, checkName("an ID", r.ID)); err != nil {
		return s, err
	}
	if t.selection, err = newSelection(r.Blocks, r.Whole, r.Tokens, r.Layers); err == nil {
		t.selection, err = t.within(c.layout)
	}
	if err != nil {
		return s, err
	}
	if s.legs, err = t.pickRanks(r.Peers, offer); err != nil {
		return s, err
	}
	if s.mark, err = c.mark(r.After); err != nil {
		return s, err
	}
	named := slices.DeleteFunc(slices.Clone(s.legs), func(l leg) bool { return t.peerIDs[l.rank] == "" })
	peers := make([]Peer, len(named))
	for i, l := range named {
		peers[i] = r.Peers[l.rank]
	}
	links, errs := c.engine.linkAll(ctx, peers)
	for i := range s.legs {
		if t.peerIDs[s.legs[i].rank] != "" {
			s.legs[i].link, links = links[0], links[1:]
		}
	}
	return s, errors.Join(errs...)
}

func (t *transfer) allowed() error {
	if err := t.cache.usable(); err != nil || t.local {
		return err
	}
	return t.cache.engine.mayDo(t.work)
}

func (t *transfer) pickRanks(peers []Peer, offer bool) (legs []leg, err error) {
	geometry := t.layout.Geometry
	if len(peers) == 0 && !offer {
		return nil, errors.New("it lists no Peers")
	}
	t.peerIDs = make([]string, cmp.Or(len(peers), geometry.TPSize))
	for rank, peer := range peers {
		t.peerIDs[rank] = peer.ID
	}
	across := geometry.Sources
	if t.work == Prefill {
		across = geometry.Destinations
	}
	ranks, err := across(len(t.peerIDs))
	if err != nil {
		return nil, fmt.Errorf("%w: it lists %d Peers, which must be the other end's TP size: %w", ErrMismatch, len(peers), err)
	}
	for _, rank := range ranks {
		switch id := t.peerIDs[rank]; {
		case id == "" && (!offer || len(peers) > 0 && len(peers[rank].Addresses) > 0):
			return nil, fmt.Errorf("it needs rank %d of its Peers, which has no ID", rank)
		case id != "" && slices.Index(t.peerIDs, id) != rank:
			return nil, fmt.Errorf("it lists %.253q twice among its Peers; each rank has an engine of its own", id)
		}
		legs = append(legs, leg{rank: rank})
	}
	return legs, nil
}

func (t *transfer) explain(err error) error {
	return fmt.Errorf("%s request %.253q: %w", t.verb, t.id, err)
}

// wait returns the outcome, and cancels the transfer if the context ends first.
func (t *transfer) wait(ctx context.Context) (transport.Result, error) {
	select {
	case <-t.done:
	case <-ctx.Done():
		t.cancel(ctx.Err())
	}
	return t.result, t.err
}

// cancel takes the error of whatever ran out, or nil.
func (t *transfer) cancel(expiry error) {
	t.cache.engine.mu.Lock()
	if expiry == nil {
		t.abort(ErrCanceled)
	} else {
		t.abort(fmt.Errorf("%w while waiting for %s: %w", ErrCanceled, t.awaited(), expiry))
	}
	t.cache.engine.mu.Unlock()
	<-t.done
}

// The methods below need the engine's mutex.

// begin takes the blocks, unless nothing would be left to release them.
func (t *transfer) begin(s start) error {
	if err := t.allowed(); err != nil {
		return err
	}
	for _, l := range s.legs {
		if l.link != nil && l.link.life.Err() != nil {
			return context.Cause(l.link.life)
		}
	}
	c := t.cache
	t.hold = holds.Hold{Blocks: t.blocks, Whole: t.whole, FirstLayer: t.layers.First, EndLayer: t.layers.First + t.layers.Count, Fills: t.work == Decode}
	if err := c.take(&t.hold); err != nil {
		return err
	}
	c.transfers[&t.hold], t.places, t.done = t, c.places, make(chan struct{})
	t.life, t.stop = context.WithCancel(context.Background())
	if !s.deadline.IsZero() {
		t.timer = time.AfterFunc(time.Until(s.deadline), func() { t.cancel(context.DeadlineExceeded) })
	}
	return nil
}

// fail records the first failure, and reports whether this was it.
func (t *transfer) fail(cause error) bool {
	if t.life.Err() != nil {
		return false
	}
	t.failure = cause
	t.stop()
	return true
}

func (t *transfer) startClock() {
	if t.start.IsZero() {
		t.start = time.Now()
	}
}

// count adds a leg that has succeeded to the result.
func (t *transfer) count(l *link, bytes int64) {
	t.result.Bytes += bytes
	if backend := l.Backend(); !slices.Contains(t.backends, backend) {
		t.backends = append(t.backends, backend)
	}
}

// finish releases the blocks, which nothing may touch any more, and wakes the waiters.
func (t *transfer) finish() {
	if t.stop(); t.timer != nil {
		t.timer.Stop()
	}
	if t.failure != nil {
		t.result, t.err = transport.Result{}, t.explain(t.failure)
	} else if !t.start.IsZero() {
		slices.Sort(t.backends)
		t.result.Backend, t.result.Duration = strings.Join(t.backends, "+"), time.Since(t.start)
	}
	t.cache.holds.Release(&t.hold)
	delete(t.cache.transfers, &t.hold)
	close(t.done)
}

// layerSet records which of a transfer's layers have been written, counting from its first.
type layerSet struct {
	has   []bool
	count int
}

func newLayerSet(layers int) layerSet { return layerSet{has: make([]bool, layers)} }

// add takes all of a range, unless some of it is there already or out of range.
func (s *layerSet) add(l Layers) bool {
	if !l.within(len(s.has)) || slices.Contains(s.has[l.First:][:l.Count], true) {
		return false
	}
	for i := range l.Count {
		s.has[l.First+i] = true
	}
	s.count += l.Count
	return true
}

// ranges returns the layers that are written, or those that are not.
func (s *layerSet) ranges(written bool) (ranges []Layers) {
	for layer, has := range s.has {
		if has != written {
			continue
		}
		if layer == 0 || s.has[layer-1] != written {
			ranges = append(ranges, Layers{First: layer})
		}
		ranges[len(ranges)-1].Count++
	}
	return ranges
}

func (s *layerSet) whole() bool { return s.count == len(s.has) }

func (s *layerSet) String() string {
	return fmt.Sprintf("%d of %d layers written", s.count, len(s.has))
}
