// Package kvcache moves the KV cache of requests from prefill workers to decode
// workers. Each worker starts an engine on its endpoint, and gives it a cache:
//
//	engine, err := kvcache.NewEngine(endpoint, kvcache.Decode)
//	cache, err := engine.Allocate(geometry, 1024)
//
// Decode says which of its blocks a request goes to, and waits for it:
//
//	arrival, err := cache.Expect(ctx, kvcache.Request{ID: "r1", Peer: prefill, Blocks: []int{7, 2, 9}})
//	result, err := arrival.Wait(ctx)
//
// Once Expect has returned, prefill pushes its own blocks, each layer as soon as
// it is computed:
//
//	push, err := cache.Push(ctx, kvcache.Request{ID: "r1", Peer: decode, Blocks: []int{0, 5, 1}})
//	for layer := range geometry.Layers {
//		err = push.Write(layer) // Does not block.
//	}
//	result, err := push.Wait(ctx)
//
// At both ends, the blocks are the application's again once Wait or Cancel has
// returned, whatever the outcome. No late write can land in them, because a
// write is only a notice: the destination itself reads the bytes.
package kvcache
