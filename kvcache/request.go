package kvcache

import (
	"context"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/muster/muster/transport"
)

const (
	maxRequestID = 253
	// maxRequestBlocks keeps a request's block ids, of up to 4 bytes each, within a notice.
	maxRequestBlocks = 1 << 17
)

// A Request is one end's view of a transfer. It is plain data, to be passed in messages.
type Request struct {
	// ID is the same at both ends, and unique among the requests that the destination expects.
	ID string
	// Peer is the other end.
	Peer transport.Address
	// Blocks are this end's, in any order. The source's i-th goes to the destination's i-th.
	Blocks []int
}

// transfer is what a push and an arrival share. The engine's mutex guards it
// until done is closed.
type transfer struct {
	cache   *Cache
	peer    *peer
	verb    string // For errors.
	request Request
	start   time.Time // Of the first layer.
	done    chan struct{}
	result  transport.Result
	err     error
}

// newTransfer checks a request for an engine that must have the role or be mixed, and links to its peer.
func (c *Cache) newTransfer(ctx context.Context, verb string, role Role, request Request) (transfer, error) {
	t := transfer{cache: c, verb: verb, request: request, done: make(chan struct{})}
	t.request.Blocks = slices.Clone(request.Blocks)
	var err error
	switch {
	case c.engine.role != role && c.engine.role != Mixed:
		err = fmt.Errorf("%w: this is a %s engine; it must be %s or %s", ErrRole, c.engine.role, role, Mixed)
	case request.ID == "" || len(request.ID) > maxRequestID || !utf8.ValidString(request.ID):
		err = fmt.Errorf("an ID must be 1 to %d bytes of UTF-8", maxRequestID)
	case len(request.Blocks) > maxRequestBlocks:
		err = fmt.Errorf("%d blocks exceed the limit of %d for a request", len(request.Blocks), maxRequestBlocks)
	default:
		err = c.layout.checkBlocks(request.Blocks)
	}
	if err == nil {
		t.peer, err = c.engine.peerAt(ctx, request.Peer)
	}
	if err != nil {
		return t, t.explain(err)
	}
	return t, nil
}

func (t *transfer) explain(err error) error {
	return fmt.Errorf("%s request %.253q: %w", t.verb, t.request.ID, err)
}

// hold takes the request's blocks, unless nothing would be left to release them.
func (t *transfer) hold(toFill bool) error {
	if t.cache.engine.closed {
		return errEngineClosed
	}
	if t.peer.lost != nil {
		return t.peer.lost
	}
	return t.cache.hold(t.request.Blocks, toFill)
}

// finish releases the blocks, which nothing may touch any more, and wakes the waiters.
func (t *transfer) finish(err error) {
	if err != nil {
		t.err = t.explain(err)
	} else {
		t.result = transport.Result{
			Backend:  t.peer.link.Backend(),
			Bytes:    int64(len(t.request.Blocks)*len(t.cache.tensors)) * t.cache.layout.blockSize,
			Duration: time.Since(t.start),
		}
	}
	t.cache.release(t.request.Blocks)
	close(t.done)
}

func (t *transfer) finished() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

// wait returns the outcome. If the context ends first, it calls giveUp under the engine's mutex.
func (t *transfer) wait(ctx context.Context, giveUp func()) (transport.Result, error) {
	select {
	case <-t.done:
	case <-ctx.Done():
		t.cancel(giveUp)
	}
	return t.result, t.err
}

func (t *transfer) cancel(giveUp func()) {
	t.cache.engine.mu.Lock()
	giveUp()
	t.cache.engine.mu.Unlock()
	<-t.done
}

// layerSet records which layers have been written.
type layerSet struct {
	has   []bool
	count int
}

func newLayerSet(layers int) layerSet { return layerSet{has: make([]bool, layers)} }

func (s *layerSet) add(layer int) error {
	if layer < 0 || layer >= len(s.has) {
		return fmt.Errorf("layer %d is %w: the cache has layers 0 to %d", layer, transport.ErrOutOfRange, len(s.has)-1)
	}
	if s.has[layer] {
		return fmt.Errorf("layer %d was written twice", layer)
	}
	s.has[layer] = true
	s.count++
	return nil
}

func (s *layerSet) whole() bool { return s.count == len(s.has) }

func (s *layerSet) String() string {
	return fmt.Sprintf("%d of %d layers written", s.count, len(s.has))
}
