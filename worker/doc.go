// Package worker is the side of a program that runs in a group's bundles.
//
// One binary is both driver and worker. It registers each kind of actor, and
// calls [Main] before it does anything else:
//
//	func main() {
//		worker.Register("decoder", newDecoder)
//		worker.Main() // Serves and exits in a worker process; returns at once in the driver.
//		...
//	}
//
// A constructor sets up one actor, and gives it a handler for each type of request:
//
//	func newDecoder(ctx context.Context, w *worker.Worker) error {
//		endpoint, err := w.OpenEndpoint() // Closed when the actor stops.
//		if err != nil {
//			return err
//		}
//		receiver := weights.NewReceiver(endpoint)
//		worker.Handle(w, func(ctx context.Context, offer weights.Offer) (weights.Result, error) {
//			return receiver.Load(ctx, offer)
//		})
//		return nil
//	}
//
// Handlers run one at a time, on the constructor's goroutine, so an actor's state needs
// no lock, and a runtime.LockOSThread holds, unless it was spawned with client.WithConcurrency.
// A handler that returns an error fails that call. One that panics also ends the process, which is
// started again if its spawn has restarts left.
//
// A job's command, and any process that it starts, can call [Attach] instead.
//
// The workers of a group or job know each other by role and rank, as a [Peer].
// [Worker.StartCache] starts a KV-cache engine that needs no more than that:
//
//	engine, err := w.StartCache(ctx, kvcache.Config{Role: kvcache.Decode})
//	cache, err := engine.Allocate(layout)
//	prefill := w.CachePeers(worker.Ranks("prefill", 0, tpSize)...)
//	arrival, err := cache.Expect(ctx, kvcache.Request{ID: "r1", Peers: prefill, Blocks: blocks})
//
// [Worker.Publish] and [Worker.Find] do the same for any other address.
package worker
