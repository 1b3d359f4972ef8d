package kvcache_test

import (
	"context"
	"fmt"
	"log"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/tcp"
)

// Prefill streams a request of two blocks to decode, layer by layer.
func Example() {
	ctx := context.Background()
	prefill, decode := open("prefill"), open("decode") // In a cluster, each worker is given its endpoint.
	defer prefill.Close()
	defer decode.Close()

	geometry := kvcache.Geometry{Layers: 2, Heads: 8, HeadDim: 128, BlockTokens: 16, DType: transport.BF16}
	source := must(must(kvcache.NewEngine(prefill, kvcache.Prefill)).Allocate(geometry, 16))
	destination := must(must(kvcache.NewEngine(decode, kvcache.Decode)).Allocate(geometry, 16))

	arrival := must(destination.Expect(ctx, kvcache.Request{ID: "r1", Peer: prefill.Address(), Blocks: []int{9, 4}}))

	push := must(source.Push(ctx, kvcache.Request{ID: "r1", Peer: decode.Address(), Blocks: []int{0, 1}}))
	for layer := range geometry.Layers {
		k, _ := source.Block(layer, 1)
		copy(k, fmt.Sprint("keys of layer ", layer))
		check(push.Write(layer))
	}
	must(push.Wait(ctx))

	result := must(arrival.Wait(ctx))
	k, _ := destination.Block(1, 4)
	fmt.Printf("%d bytes over %s, with the %s\n", result.Bytes, result.Backend, k[:15])
	// Output: 262144 bytes over tcp, with the keys of layer 1
}

func open(name string) transport.Endpoint {
	config := transport.Config{Listen: "127.0.0.1:0", Name: name, Key: []byte("a secret of at least 32 bytes, shared")}
	return must(tcp.Open(config))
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
