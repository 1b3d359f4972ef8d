//go:build faults

package network

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
	"github.com/muster/muster/worker"
)

// The calls to a replica. Rank 0 is the trainer, and prefills. Ranks 1 and 2 are the halves of one instance, and decode.
type (
	echo    struct{ Text string }
	publish struct{ Version uint64 }
	load    struct{ Offer weights.Offer }
	// holding asks for the version in use, which is 0 if there is none.
	holding struct{}
	push    struct {
		ID string
		To int
	}
	receive struct{ ID string }
	done    struct{}
)

const (
	modelRows, modelColumns    = 64, 1024
	cacheBlocks, requestBlocks = 16, 4
)

var geometry = kvcache.Geometry{Layers: 2, Heads: 2, HeadDim: 64, BlockTokens: 16, DType: transport.BF16}

// noise returns the same bytes for the same key, in every process.
func noise(size int, key ...any) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256(fmt.Appendln(nil, key...))).Read(data) // It never fails.
	return data
}

func modelPart(rank, ranks int) weights.Tensor {
	return weights.Fuse("w", transport.BF16, 0, weights.Split("w", []int64{modelRows, modelColumns}, 0, rank, ranks))
}

func modelBytes(version uint64) []byte { return noise(2*modelRows*modelColumns, version) }

func peer(rank int) worker.Peer { return worker.Peer{Role: "replica", Rank: rank} }

type replica struct {
	*worker.Worker
	endpoint    transport.Endpoint
	publication *weights.Publication
	model       *weights.Receiver
	cache       *kvcache.Cache
}

func newReplica(ctx context.Context, w *worker.Worker) (err error) {
	r := &replica{Worker: w}
	if err := newTenant(ctx, w); err != nil {
		return err
	}
	if r.endpoint, err = w.OpenEndpoint(); err != nil {
		return err
	}
	role := kvcache.Prefill
	if w.Rank() > 0 {
		role, r.model = kvcache.Decode, weights.NewReceiver(r.endpoint)
		if err := r.model.Attach([]weights.Tensor{modelPart(w.Rank()-1, 2)}); err != nil {
			return err
		}
	}
	engine, err := w.StartCache(ctx, kvcache.Config{Role: role})
	if err != nil {
		return err
	}
	r.cache, err = engine.Allocate(kvcache.FastDeploy(geometry, cacheBlocks))
	worker.Handle(w, func(_ context.Context, e echo) (string, error) { return e.Text, nil })
	worker.Handle(w, r.publish)
	worker.Handle(w, r.holding)
	worker.Handle(w, blaming(w, r.load))
	worker.Handle(w, blaming(w, r.push))
	worker.Handle(w, blaming(w, r.receive))
	return err
}

var peerName = regexp.MustCompile(`rank \d|replica/0/\d`)

// blaming checks that a transfer's error names a peer, unless it is the caller who has given up.
func blaming[Request any](w *worker.Worker, handle func(context.Context, Request) error) func(context.Context, Request) (done, error) {
	return func(ctx context.Context, request Request) (done, error) {
		err := handle(ctx, request)
		if err != nil && ctx.Err() == nil && !peerName.MatchString(err.Error()) {
			violation(w, "the error of a %T names no peer: %v", request, err)
		}
		return done{}, err
	}
}

func (r *replica) publish(ctx context.Context, p publish) (_ weights.Offer, err error) {
	if r.publication != nil {
		r.publication.Close()
	}
	whole := modelPart(0, 1)
	whole.Host = modelBytes(p.Version)
	if r.publication, err = weights.Publish(ctx, r.endpoint, p.Version, []weights.Tensor{whole}); err != nil {
		return weights.Offer{}, err
	}
	return r.publication.Offer(), nil
}

func (r *replica) load(ctx context.Context, l load) error {
	ranks, err := r.JoinGroup(ctx, "instance", worker.WithMembers(peer(1), peer(2)))
	if err != nil {
		return err
	}
	defer ranks.Close()
	_, err = r.model.Load(ctx, l.Offer, weights.Among(ranks))
	return err
}

func (r *replica) holding(context.Context, holding) (uint64, error) {
	version, held := r.model.Version()
	if !held {
		return 0, nil
	}
	got := r.model.Tensors()[0].Host
	if !bytes.Equal(got, modelBytes(version)[(r.Rank()-1)*len(got):][:len(got)]) {
		violation(r.Worker, "version %d is torn", version)
	}
	return version, nil
}

// eachBlock visits the keys and the values of some blocks, with what they hold in a request.
func (r *replica) eachBlock(id string, blocks []int, visit func(memory, contents []byte)) {
	for layer := range geometry.Layers {
		for position, block := range blocks {
			k, v := r.cache.Block(layer, block)
			visit(k, noise(len(k), id, layer, position, "k"))
			visit(v, noise(len(v), id, layer, position, "v"))
		}
	}
}

func (r *replica) push(ctx context.Context, p push) error {
	blocks := rand.Perm(cacheBlocks)[:requestBlocks]
	r.eachBlock(p.ID, blocks, func(memory, contents []byte) { copy(memory, contents) })
	departure, err := r.cache.Push(ctx, kvcache.Request{ID: p.ID, Peers: r.CachePeers(peer(p.To)), Blocks: blocks})
	if err != nil {
		return err
	}
	defer departure.Cancel()
	if err := departure.WriteAll(); err != nil {
		return err
	}
	_, err = departure.Wait(ctx)
	return err
}

// receive leaves the cache all zeros, so the next call sees any write that has come since.
func (r *replica) receive(ctx context.Context, m receive) error {
	for _, tensor := range r.cache.Tensors() {
		if slices.Max(tensor.Host) != 0 {
			violation(r.Worker, "a late write has landed in the cache before %s", m.ID)
		}
	}
	blocks := rand.Perm(cacheBlocks)[:requestBlocks]
	arrival, err := r.cache.Expect(ctx, kvcache.Request{ID: m.ID, Peers: r.CachePeers(peer(0)), Blocks: blocks})
	if err != nil {
		return err
	}
	_, err = arrival.Wait(ctx)
	arrival.Cancel()
	r.eachBlock(m.ID, blocks, func(memory, contents []byte) {
		if err == nil && !bytes.Equal(memory, contents) {
			violation(r.Worker, "%s has arrived with wrong bytes", m.ID)
		}
		clear(memory)
	})
	return err
}
