package main

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"sync"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
)

// A request takes 64 of a cache's 128 blocks. Each is 32 KiB in the K, and in the V, of every layer.
const cacheBlocks, requestBlocks, blockBytes = 128, 64, 32 << 10

var geometry = kvcache.Geometry{Layers: 16, Heads: 8, HeadDim: 128, BlockTokens: 16, DType: transport.BF16}

// noise is the same in every process.
var noise = sync.OnceValue(func() []byte {
	random := make([]byte, 1<<20+2*blockBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // It never fails.
	return random
})

// compute stands in for the model. It gives each block of each request a stretch of noise of its own.
func compute(id string, layer, position int) (k, v []byte) {
	at := (int(crc32.ChecksumIEEE([]byte(id))) + 1021*(layer*requestBlocks+position)) % (1 << 20)
	return noise()[at:][:blockBytes], noise()[at+blockBytes:][:blockBytes]
}

// check compares every byte of a request's blocks with what prefill should have computed.
func check(cache *kvcache.Cache, id string, blocks []int) error {
	for layer := range geometry.Layers {
		for i, block := range blocks {
			wantK, wantV := compute(id, layer, i)
			if k, v := cache.Block(layer, block); !bytes.Equal(k, wantK) || !bytes.Equal(v, wantV) {
				return fmt.Errorf("block %d of %s is wrong in layer %d", i, id, layer)
			}
		}
	}
	return nil
}
