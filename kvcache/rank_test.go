package kvcache_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/muster/muster/internal/testkit"
	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/auto"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var geometry = kvcache.Geometry{Layers: 3, Heads: 2, HeadDim: 4, BlockTokens: 8, DType: transport.F16}

// backend is the one that MUSTER_TEST_BACKEND names, or tcp.
func backend() auto.Options {
	return auto.Options{Backends: []string{cmp.Or(os.Getenv("MUSTER_TEST_BACKEND"), "tcp")}}
}

const (
	loopback = "127.0.0.1:0"
	// patience is long enough for an emulator, and for a machine under load.
	patience = time.Minute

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
	// beforeReceive, if set, is called before the rank takes each notice, and may fail its link.
	beforeReceive func(context.Context) error
	// beforeSend, if set, is called before the rank sends each notice, and may fail its link.
	beforeSend func(transport.Link) error
	// aroundRead, if set, stands in for each of the rank's reads.
	aroundRead func(ctx context.Context, read func(context.Context) error) error
}

func newRank(t *testing.T, name string, role kvcache.Role) *rank {
	return newRankWith(t, kvcache.Config{ID: name, Role: role}, transport.Config{Listen: loopback})
}

func newRankWith(t *testing.T, config kvcache.Config, endpoint transport.Config) *rank {
	endpoint.Name, endpoint.Key = config.ID, key
	if endpoint.Silence == 0 {
		endpoint.Silence = patience
	}
	r := &rank{Endpoint: must(auto.Open(endpoint, backend())), t: t}
	config.Endpoint = r
	r.engine = start(config)
	t.Cleanup(func() {
		r.Close()
		check(r.engine.Close())
	})
	r.allocate(kvcache.FastDeploy(geometry, blocks))
	return r
}

// allocate gives the rank another cache of random bytes, in place of its last.
func (r *rank) allocate(layout kvcache.Layout, keys ...string) {
	r.cache = must(r.engine.Allocate(layout, kvcache.OnHost(), kvcache.WithKeys(keys...)))
	for _, tensor := range r.cache.Tensors() {
		rand.Read(tensor.Host)
	}
}

// reshape gives the rank a cache of a geometry that differs from the usual one.
func (r *rank) reshape(change func(*kvcache.Geometry)) *rank {
	g := geometry
	change(&g)
	r.allocate(kvcache.FastDeploy(g, blocks))
	return r
}

// newInstance returns the ranks of a tensor-parallel instance.
func newInstance(t *testing.T, role kvcache.Role, size int) (ranks []*rank) {
	for i := range size {
		r := newRank(t, fmt.Sprint(role, "-", i), role)
		ranks = append(ranks, r.reshape(func(g *kvcache.Geometry) { g.TPSize, g.TPRank = size, i }))
	}
	return ranks
}

func peers(ranks ...*rank) (all []kvcache.Peer) {
	for _, r := range ranks {
		all = append(all, r.engine.Self())
	}
	return all
}

// byID names a rank with no address.
func byID(r *rank) []kvcache.Peer { return []kvcache.Peer{{ID: r.engine.Self().ID}} }

func request(id string, with []kvcache.Peer, blocks ...int) kvcache.Request {
	return kvcache.Request{ID: id, Peers: with, Blocks: blocks}
}

// ended is a context that has ended.
func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// inBackground starts a call, and returns a function that waits for its outcome.
func inBackground[T any](call func() (T, error)) func() (T, error) {
	outcome := sync.OnceValues(call)
	go outcome() //nolint:errcheck // The second call returns it.
	return outcome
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

func (l steppedLink) Receive(ctx context.Context) ([]byte, error) {
	if l.rank.beforeReceive != nil {
		if err := l.rank.beforeReceive(ctx); err != nil {
			return nil, err
		}
	}
	return l.Link.Receive(ctx)
}

func (l steppedLink) Send(ctx context.Context, notice []byte, after transport.After) error {
	if l.rank.beforeSend != nil {
		if err := l.rank.beforeSend(l.Link); err != nil {
			return err
		}
	}
	return l.Link.Send(ctx, notice, after)
}

func (l steppedLink) Read(ctx context.Context, pieces []transport.Piece, after transport.After) error {
	read := func(ctx context.Context) error { return l.Link.Read(ctx, pieces, after) }
	if l.rank.aroundRead == nil {
		return read(ctx)
	}
	return l.rank.aroundRead(ctx, read)
}

func (r *rank) tryExpect(id string, from *rank, blocks ...int) (*kvcache.Arrival, error) {
	return r.cache.Expect(r.t.Context(), request(id, peers(from), blocks...))
}

func (r *rank) tryPush(id string, to *rank, blocks ...int) (*kvcache.Departure, error) {
	return r.cache.Push(r.t.Context(), request(id, peers(to), blocks...))
}

func writeAll(push *kvcache.Departure) *kvcache.Departure {
	check(push.WriteAll())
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

var wantError = testkit.WantError

// settle returns once another rank has handled the notices that this one has posted to it so far.
func (r *rank) settle(other *rank) {
	r.t.Helper()
	_, _, err := r.engine.FindOn(r.t.Context(), byID(other)[0], "none")
	wantError(r.t, err, kvcache.ErrNotFound)
}

func (r *rank) forbidReads() {
	r.aroundRead = func(context.Context, func(context.Context) error) error {
		r.t.Error("bytes moved")
		return nil
	}
}

// pushEarly returns once a push of block 0 waits for its Expect at a linked rank.
func (r *rank) pushEarly(id string, to *rank) func() (*kvcache.Departure, error) {
	outcome := inBackground(func() (*kvcache.Departure, error) { return r.tryPush(id, to, 0) })
	testkit.Eventually(r.t, "the push has begun", func() bool { return r.cache.Held() > 0 })
	r.settle(to)
	return outcome
}
