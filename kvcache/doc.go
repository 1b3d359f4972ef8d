// Package kvcache moves the KV cache of requests from prefill workers to decode
// workers. Each tensor-parallel rank starts an engine, and gives it a cache:
//
//	engine, err := kvcache.New(kvcache.Config{Role: kvcache.Decode, ID: "decode-0", Endpoint: endpoint})
//	err = engine.Start()
//	cache, err := engine.Allocate(kvcache.FastDeploy(geometry, 1024))
//
// Decode says which of its blocks a request goes to, and waits for it. Peers are
// the other end's ranks, in order:
//
//	arrival, err := cache.Expect(ctx, kvcache.Request{ID: "r1", Peers: prefill, Blocks: []int{7, 2, 9}})
//	result, err := arrival.Wait(ctx)
//
// Prefill pushes its own blocks, each layer as soon as it is computed:
//
//	departure, err := cache.Push(ctx, kvcache.Request{ID: "r1", Peers: decode, Blocks: []int{0, 5, 1}})
//	for layer := range geometry.Layers {
//		err = departure.Write(layer) // Does not block.
//	}
//	result, err := departure.Wait(ctx)
//
// [Cache.Offer] and [Cache.Pull] are the same pair for a prefill that does not know
// its decode yet, and [Cache.PullFrom] reads a peer's blocks by their key. The two ends
// may differ in tensor-parallel size, layout and block size.
//
// At both ends, the blocks are the application's again once Wait or Cancel has
// returned, whatever the outcome. No late write can land in them, because a
// write is only a notice: the destination itself reads the bytes.
package kvcache
