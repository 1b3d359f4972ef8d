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
	random := make([]byte, 1<<20+blockBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // It never fails.
	return random
})

// compute stands in for the model. It gives each block of each request a stretch of noise of its own, in
// each of the cache's tensors. Those are the K and then the V of each layer.
func compute(id string, tensor, position int) []byte {
	at := (int(crc32.ChecksumIEEE([]byte(id))) + 509*(tensor*requestBlocks+position)) % (1 << 20)
	return noise()[at:][:blockBytes]
}

// fill computes one layer of a request into its blocks.
func fill(cache *kvcache.Cache, id string, layer int, blocks []int) error {
	tensors := cache.Tensors()
	for _, tensor := range []int{2 * layer, 2*layer + 1} {
		for i, block := range blocks {
			if err := write(tensors[tensor], block*blockBytes, compute(id, tensor, i)); err != nil {
				return err
			}
		}
	}
	return nil
}

// check compares every byte of a request's blocks with what prefill should have computed.
func check(cache *kvcache.Cache, id string, blocks []int) error {
	for tensor, memory := range cache.Tensors() {
		data, err := read(memory)
		if err != nil {
			return err
		}
		for i, block := range blocks {
			if !bytes.Equal(data[block*blockBytes:][:blockBytes], compute(id, tensor, i)) {
				return fmt.Errorf("block %d of %s is wrong in layer %d", i, id, tensor/2)
			}
		}
	}
	return nil
}
