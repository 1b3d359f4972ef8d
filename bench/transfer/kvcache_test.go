package transfer

import (
	"math/rand/v2"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
)

var llama = kvcache.Geometry{Layers: 32, Heads: 8, HeadDim: 128, BlockTokens: 16, DType: transport.BF16}

const (
	blockSize     = 32 << 10
	requestBlocks = 4096 / 16
)

func hashBlocks(cache *kvcache.Cache, blocks []int) uint64 {
	hash := xxh3.New()
	for layer := range llama.Layers {
		for _, block := range blocks {
			k, v := cache.Block(layer, block)
			_, _ = hash.Write(k) // Hashes never fail.
			_, _ = hash.Write(v)
		}
	}
	return hash.Sum64()
}

// startEngine names an engine for its role.
func startEngine(endpoint transport.Endpoint, role kvcache.Role) (*kvcache.Engine, error) {
	engine, err := kvcache.New(kvcache.Config{Role: role, ID: string(role), Endpoint: endpoint})
	if err != nil {
		return nil, err
	}
	return engine, engine.Start()
}

// cacheOver makes a cache of the working set, so that every stream sends the same memory.
func (r *rig) cacheOver() *kvcache.Cache {
	tensorSize := len(r.memory) / (2 * llama.Layers)
	tensors := make([]transport.Memory, 2*llama.Layers)
	for i := range tensors {
		tensors[i].Host = r.memory[i*tensorSize:][:tensorSize]
	}
	engine, err := startEngine(r.endpoint, kvcache.Prefill)
	must(r.b, err)
	cache, err := engine.Register(kvcache.FastDeploy(llama, tensorSize/blockSize), tensors)
	must(r.b, err)
	return cache
}

func BenchmarkKVCache(b *testing.B) {
	r := newRig(b)
	cache := r.cacheOver()
	blocks := cache.Layout().Blocks
	prefill := kvcache.Peer{ID: string(kvcache.Prefill), Addresses: []transport.Address{r.endpoint.Address()}}
	var decode kvcache.Peer
	r.receiver.call("Allocate", blocks, &decode)

	send := func(from, to []int) {
		r.receiver.call("Expect", kvcache.Request{ID: "request", Peers: []kvcache.Peer{prefill}, Blocks: to}, nil)
		push, err := cache.Push(b.Context(), kvcache.Request{ID: "request", Peers: []kvcache.Peer{decode}, Blocks: from})
		must(b, err)
		for layer := range llama.Layers {
			must(b, push.Write(layer))
		}
		_, err = push.Wait(b.Context())
		must(b, err)
		r.receiver.call("Wait", None{}, nil)
	}
	r.compare(func() sample {
		from, to := rand.Perm(blocks), rand.Perm(blocks)
		s := r.receiver.measure(func() {
			for i := 0; i < blocks; i += requestBlocks {
				send(from[i:][:requestBlocks], to[i:][:requestBlocks])
			}
		})
		var arrived uint64
		if r.receiver.call("HashBlocks", to, &arrived); arrived != hashBlocks(cache, from) {
			b.Fatal("the blocks that arrived differ from those that were sent")
		}
		return s
	}, "cached", r.cached, func(muster, _ sample) {
		r.record("allocs/block", muster.allocations/float64(len(r.memory)/blockSize))
	})
}
