package kvcache_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
)

var key = []byte("a secret of at least 32 bytes, shared")

// Prefill streams a request of two blocks to decode, layer by layer.
func Example() {
	ctx := context.Background()
	// In a cluster, each worker gives its engine an Endpoint in place of an address and a key.
	prefill := start(kvcache.Config{Role: kvcache.Prefill, ID: "prefill", Listen: "127.0.0.1:0", Key: key})
	defer prefill.Close()
	decode := start(kvcache.Config{Role: kvcache.Decode, ID: "decode", Listen: "127.0.0.1:0", Key: key})
	defer decode.Close()

	geometry := kvcache.Geometry{Layers: 2, Heads: 8, HeadDim: 128, BlockTokens: 16, DType: transport.BF16}
	source := must(prefill.Allocate(kvcache.FastDeploy(geometry, 16)))
	destination := must(decode.Allocate(kvcache.FastDeploy(geometry, 16)))

	arrival := must(destination.Expect(ctx, kvcache.Request{ID: "r1", Peers: []kvcache.Peer{prefill.Self()}, Blocks: []int{9, 4}}))

	departure := must(source.Push(ctx, kvcache.Request{ID: "r1", Peers: []kvcache.Peer{decode.Self()}, Blocks: []int{0, 1}}))
	for layer := range geometry.Layers {
		k, _ := source.Block(layer, 1)
		copy(k, fmt.Sprint("keys of layer ", layer))
		check(departure.Write(layer))
	}
	must(departure.Wait(ctx))

	result := must(arrival.Wait(ctx))
	k, _ := destination.Block(1, 4)
	fmt.Printf("%d bytes, with the %s\n", result.Bytes, k[:15])
	// Output: 262144 bytes, with the keys of layer 1
}

// Two prefill ranks offer 40 tokens to whoever pulls them. A decode of one rank,
// which has no listener, takes them into another layout with larger blocks.
func ExampleCache_Offer() {
	ctx := context.Background()
	geometry := kvcache.Geometry{Layers: 2, Heads: 8, HeadDim: 128, BlockTokens: 16, DType: transport.BF16, TPSize: 2}
	var ranks []kvcache.Peer
	for geometry.TPRank = range geometry.TPSize {
		prefill := start(kvcache.Config{Role: kvcache.Prefill, ID: fmt.Sprint("prefill-", geometry.TPRank), Listen: "127.0.0.1:0", Key: key})
		defer prefill.Close()
		cache := must(prefill.Allocate(kvcache.FastDeploy(geometry, 16)))
		anyone := make([]kvcache.Peer, 1)
		offer := must(cache.Offer(ctx, kvcache.Request{ID: "r1", Peers: anyone, Blocks: []int{3, 0, 7}, Tokens: 40, Timeout: time.Minute}))
		check(offer.WriteAll())
		ranks = append(ranks, prefill.Self())
	}

	decode := start(kvcache.Config{Role: kvcache.Decode, ID: "decode", Key: key})
	defer decode.Close()
	geometry.TPSize, geometry.TPRank, geometry.BlockTokens = 1, 0, 32
	cache := must(decode.Allocate(must(kvcache.VLLM(geometry, 8, "NHD"))))
	arrival := must(cache.Pull(ctx, kvcache.Request{ID: "r1", Peers: ranks, Blocks: []int{5, 1}, Tokens: 40}))
	fmt.Println(must(arrival.Wait(ctx)).Bytes, "bytes")
	// Output: 327680 bytes
}

func ExampleGeometry_Sources() {
	for rank := range 6 {
		decode := kvcache.Geometry{Heads: 12, TPSize: 6, TPRank: rank}
		fmt.Println(rank, "reads from", must(decode.Sources(4)))
	}
	// Output:
	// 0 reads from [0]
	// 1 reads from [0 1]
	// 2 reads from [1]
	// 3 reads from [2]
	// 4 reads from [2 3]
	// 5 reads from [3]
}

func start(config kvcache.Config) *kvcache.Engine {
	engine := must(kvcache.New(config))
	check(engine.Start())
	return engine
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
