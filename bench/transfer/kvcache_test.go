//go:build linux

package transfer

import (
	"math/rand/v2"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
)

const requestBlocks = 4096 / 16

// models are one rank's share of Llama-3-8B at TP 1, and of Llama-3-70B at TP 8.
var models = []struct {
	name     string
	geometry kvcache.Geometry
}{
	{"32KiB", kvcache.Geometry{Layers: 32, Heads: 8, HeadDim: 128, BlockTokens: 16, DType: transport.BF16}},
	{"4KiB", kvcache.Geometry{Layers: 80, Heads: 1, HeadDim: 128, BlockTokens: 16, DType: transport.BF16}},
}

// A Setup describes the cache at either end.
type Setup struct {
	Layout kvcache.Layout
	// Plain is the caller's memory, on small pages, in place of the engine's.
	Plain bool
}

func blockSize(g kvcache.Geometry) int {
	return g.Heads * g.HeadDim * g.BlockTokens * g.DType.Bits() / 8
}

// A side is one end's engine and cache.
type side struct {
	engine *kvcache.Engine
	cache  *kvcache.Cache
}

func (s *side) start(endpoint transport.Endpoint, role kvcache.Role, setup Setup) (err error) {
	if s.engine, err = kvcache.New(kvcache.Config{Role: role, ID: string(role), Endpoint: endpoint}); err != nil {
		return err
	}
	if err := s.engine.Start(); err != nil {
		return err
	}
	if !setup.Plain {
		s.cache, err = s.engine.Allocate(setup.Layout)
		return err
	}
	sizes, err := setup.Layout.TensorSizes()
	if err != nil {
		return err
	}
	tensors := make([]transport.Memory, len(sizes))
	for i, size := range sizes {
		tensors[i].Host = make([]byte, size)
	}
	s.cache, err = s.engine.Register(setup.Layout, tensors)
	return err
}

// pieces returns the memory of blocks in the order in which requests move it.
func (s *side) pieces(blocks []int) (pieces [][]byte) {
	tensors, size := s.cache.Tensors(), blockSize(s.cache.Layout().Geometry)
	for ; len(blocks) > 0; blocks = blocks[requestBlocks:] {
		for _, tensor := range tensors {
			for _, block := range blocks[:requestBlocks] {
				pieces = append(pieces, tensor.Host[block*size:][:size])
			}
		}
	}
	return pieces
}

func hash(pieces [][]byte) uint64 {
	hash := xxh3.New()
	for _, piece := range pieces {
		_, _ = hash.Write(piece) // Hashes never fail.
	}
	return hash.Sum64()
}

func BenchmarkKVCache(b *testing.B) {
	for _, backend := range []string{"tcp", "shm"} {
		for _, model := range models {
			for _, memory := range []string{"allocated", "plain"} {
				b.Run(backend+"/"+model.name+"/"+memory, func(b *testing.B) { benchmarkKVCache(b, backend, model.geometry, memory == "plain") })
			}
		}
	}
}

// A kvRig is a rig with a cache at each end, of as many whole requests as the working set holds.
type kvRig struct {
	*rig
	side
	decode   kvcache.Peer
	from, to []int    // This sample's blocks.
	source   [][]byte // The pieces of from.
}

func benchmarkKVCache(b *testing.B, backend string, geometry kvcache.Geometry, plain bool) {
	r := &kvRig{rig: newRig(b, backend)}
	requests := len(r.memory) / (2 * geometry.Layers * requestBlocks * blockSize(geometry))
	setup := Setup{kvcache.FastDeploy(geometry, requests*requestBlocks), plain}
	must(b, r.start(r.endpoint, kvcache.Prefill, setup))
	b.Cleanup(func() { r.engine.Close() })
	r.receiver.call("Start", setup, &r.decode)

	var peers []contender
	switch {
	case backend == "tcp":
		peers = []contender{{"bare", r.bare}, {"writev", r.checked(r.writev)}}
	case plain:
		peers = []contender{{"vm-readv", r.checked(r.processRead)}}
	default:
		peers = []contender{{"memcpy", func() sample { return r.memcpy("Scatter") }}, {"bulk", func() sample { return r.memcpy("Bulk") }}}
	}
	r.compare(r.checked(r.send), peers, func(muster, _ sample) {
		r.record("allocs/block", muster.allocations/float64(len(r.source)))
	})
}

// shuffle picks the next sample's blocks, and gives them new bytes.
func (r *kvRig) shuffle() {
	for _, tensor := range r.cache.Tensors() {
		scramble(tensor.Host)
	}
	r.from, r.to = rand.Perm(r.cache.Layout().Blocks), rand.Perm(r.cache.Layout().Blocks)
	r.source = r.pieces(r.from)
	r.receiver.call("Aim", r.to, nil)
}

func (r *kvRig) bytes() int { return len(r.source) * blockSize(r.cache.Layout().Geometry) }

// checked makes a contender that must deliver the blocks.
func (r *kvRig) checked(move func() sample) func() sample {
	return func() sample {
		r.shuffle()
		want := hash(r.source)
		s := move()
		var arrived uint64
		if r.receiver.call("Hash", None{}, &arrived); arrived != want {
			r.b.Fatal("the blocks that arrived differ from those that were sent")
		}
		return s
	}
}

func (r *kvRig) send() sample {
	prefill := []kvcache.Peer{r.engine.Self()}
	return r.receiver.measure(r.bytes(), func() {
		for i := 0; i < len(r.from); i += requestBlocks {
			r.receiver.call("Expect", kvcache.Request{ID: "request", Peers: prefill, Blocks: r.to[i:][:requestBlocks]}, nil)
			push, err := r.cache.Push(r.b.Context(), kvcache.Request{ID: "request", Peers: []kvcache.Peer{r.decode}, Blocks: r.from[i:][:requestBlocks]})
			must(r.b, err)
			for layer := range r.cache.Layout().Geometry.Layers {
				must(r.b, push.Write(layer))
			}
			_, err = push.Wait(r.b.Context())
			must(r.b, err)
			r.receiver.call("Wait", None{}, nil)
		}
	})
}
