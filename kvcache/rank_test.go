package kvcache_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var geometry = kvcache.Geometry{Layers: 3, Heads: 2, HeadDim: 4, BlockTokens: 8, DType: transport.F16}

const (
	blocks    = 64
	blockSize = 2 * 4 * 8 * 2
)

// A rank is an engine with a cache of random bytes, on an endpoint whose reads a test can step into.
type rank struct {
	transport.Endpoint
	t      *testing.T
	engine *kvcache.Engine
	cache  *kvcache.Cache
	// beforeDial, if set, is called before each of the rank's dials, and may fail it.
	beforeDial func(context.Context) error
	// aroundRead, if set, stands in for each of the rank's reads.
	aroundRead func(ctx context.Context, read func(context.Context) error) error
}

func newRank(t *testing.T, name string, role kvcache.Role) *rank {
	r := &rank{Endpoint: open(name), t: t}
	t.Cleanup(func() { r.Close() })
	r.engine = must(kvcache.NewEngine(r, role))
	r.cache = must(r.engine.Allocate(geometry, blocks))
	for layer := range geometry.Layers {
		for block := range blocks {
			k, v := r.cache.Block(layer, block)
			rand.Read(k)
			rand.Read(v)
		}
	}
	return r
}

func newPair(t *testing.T) (prefill, decode *rank) {
	return newRank(t, "prefill-0", kvcache.Prefill), newRank(t, "decode-0", kvcache.Decode)
}

type steppedLink struct {
	transport.Link
	rank *rank
}

func (r *rank) Dial(ctx context.Context, peer transport.Address, service string) (transport.Link, error) {
	if r.beforeDial != nil {
		if err := r.beforeDial(ctx); err != nil {
			return nil, err
		}
	}
	link, err := r.Endpoint.Dial(ctx, peer, service)
	return steppedLink{link, r}, err
}

func (r *rank) Serve(service string, handle func(transport.Link)) (func(), error) {
	return r.Endpoint.Serve(service, func(link transport.Link) { handle(steppedLink{link, r}) })
}

func (l steppedLink) Read(ctx context.Context, pieces []transport.Piece, after transport.After) error {
	read := func(ctx context.Context) error { return l.Link.Read(ctx, pieces, after) }
	if l.rank.aroundRead == nil {
		return read(ctx)
	}
	return l.rank.aroundRead(ctx, read)
}

func (r *rank) tryExpect(id string, from *rank, blocks ...int) (*kvcache.Arrival, error) {
	return r.cache.Expect(r.t.Context(), kvcache.Request{ID: id, Peer: from.Address(), Blocks: blocks})
}

func (r *rank) tryPush(id string, to *rank, blocks ...int) (*kvcache.Push, error) {
	return r.cache.Push(r.t.Context(), kvcache.Request{ID: id, Peer: to.Address(), Blocks: blocks})
}

func writeAll(push *kvcache.Push) *kvcache.Push {
	for layer := range geometry.Layers {
		check(push.Write(layer))
	}
	return push
}

// contents joins the blocks' bytes in every layer.
func (r *rank) contents(blocks ...int) (all []byte) {
	for _, block := range blocks {
		for layer := range geometry.Layers {
			k, v := r.cache.Block(layer, block)
			all = append(append(all, k...), v...)
		}
	}
	return all
}

func (r *rank) wantContents(want []byte, blocks ...int) {
	r.t.Helper()
	if !bytes.Equal(r.contents(blocks...), want) {
		r.t.Errorf("blocks %v of %s hold the wrong bytes", blocks, r.Address().Name)
	}
}

func (r *rank) wantHeld(want int) {
	r.t.Helper()
	if got := r.cache.Held(); got != want {
		r.t.Errorf("%s holds %d blocks; want %d", r.Address().Name, got, want)
	}
}

// send moves a request, and checks that it arrives.
func (r *rank) send(to *rank, id string, fromBlocks, toBlocks []int) {
	r.t.Helper()
	arrival := must(to.tryExpect(id, r, toBlocks...))
	must(writeAll(must(r.tryPush(id, to, fromBlocks...))).Wait(r.t.Context()))
	must(arrival.Wait(r.t.Context()))
	to.wantContents(r.contents(fromBlocks...), toBlocks...)
}

func errorOf[T any](_ T, err error) error { return err }

func wantError(t *testing.T, err, target error, words ...string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		t.Fatalf("got %v; want %v", err, target)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
}
