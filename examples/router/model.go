package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
)

// A request takes 4 blocks. Each is 4 KiB in the K, and in the V, of every layer.
const requestBlocks = 4

var geometry = kvcache.Geometry{Layers: 8, Heads: 2, HeadDim: 64, BlockTokens: 16, DType: transport.BF16}

// model stands in for one. It gives each layer of each request a stream of noise of its own, which never fails.
func model(id string, layer int) *rand.ChaCha8 {
	return rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, id, "/", layer)))
}

func compute(cache *kvcache.Cache, id string, layer int, blocks []int) {
	noise := model(id, layer)
	for _, block := range blocks {
		k, v := cache.Block(layer, block)
		_, _ = noise.Read(k)
		_, _ = noise.Read(v)
	}
}

// check compares every byte of a request with what prefill should have computed, and says where the first differs.
func check(cache *kvcache.Cache, id string, blocks []int) (wrong string) {
	for layer := range geometry.Layers {
		noise := model(id, layer)
		for i, block := range blocks {
			k, v := cache.Block(layer, block)
			want := make([]byte, len(k)+len(v))
			if _, _ = noise.Read(want); !bytes.Equal(k, want[:len(k)]) || !bytes.Equal(v, want[len(k):]) {
				return fmt.Sprintf("block %d of %s is wrong in layer %d", i, id, layer)
			}
		}
	}
	return ""
}
