package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
	"github.com/muster/muster/worker"
)

// The requests. An actor has one handler for each type.
type (
	// Publish has the source offer a checkpoint.
	Publish struct{ Path string }
	// Locate asks for an actor's engine.
	Locate struct{}
	// Expect has decode set blocks aside for a request.
	Expect struct {
		ID   string
		From kvcache.Peer
	}
	// Prefill has prefill compute a request, and stream its cache.
	Prefill struct {
		ID string
		To kvcache.Peer
	}
	// Decode has decode wait for a request's cache, and check it.
	Decode struct{ ID string }
)

func newSource(_ context.Context, w *worker.Worker) error {
	site, err := newSite(w)
	if err != nil {
		return err
	}
	var publication *weights.Publication
	worker.Handle(w, func(ctx context.Context, r Publish) (_ weights.Offer, err error) {
		if publication, err = weights.PublishCheckpoint(ctx, site.endpoint, 1, r.Path, site.options()...); err != nil {
			return weights.Offer{}, err
		}
		return publication.Offer(), nil
	})
	worker.Handle(w, func(ctx context.Context, _ weights.Offer) (none weights.Result, _ error) {
		if site.nccl == nil {
			return none, nil // Over links, receivers help themselves.
		}
		return none, publication.Send(ctx, site.nccl)
	})
	return nil
}

func newPrefill(_ context.Context, w *worker.Worker) error {
	engine, cache, err := newServer(w, kvcache.Prefill)
	if err != nil {
		return err
	}
	worker.Handle(w, func(context.Context, Locate) (kvcache.Peer, error) { return engine.Self(), nil })
	worker.Handle(w, func(ctx context.Context, r Prefill) (transport.Result, error) {
		blocks := rand.Perm(cacheBlocks)[:requestBlocks]
		push, err := cache.Push(ctx, kvcache.Request{ID: r.ID, Peers: []kvcache.Peer{r.To}, Blocks: blocks})
		if err != nil {
			return transport.Result{}, err
		}
		defer push.Cancel()
		for layer := range geometry.Layers {
			if err := fill(cache, r.ID, layer, blocks); err != nil {
				return transport.Result{}, err
			}
			if err := push.Write(layer); err != nil { // The layer moves while the next is computed.
				return transport.Result{}, err
			}
		}
		return push.Wait(ctx)
	})
	return nil
}

func newDecode(_ context.Context, w *worker.Worker) error {
	engine, cache, err := newServer(w, kvcache.Decode)
	if err != nil {
		return err
	}
	var blocks []int
	var arrival *kvcache.Arrival
	worker.Handle(w, func(ctx context.Context, r Expect) (_ kvcache.Peer, err error) {
		blocks = rand.Perm(cacheBlocks)[:requestBlocks]
		arrival, err = cache.Expect(ctx, kvcache.Request{ID: r.ID, Peers: []kvcache.Peer{r.From}, Blocks: blocks})
		return engine.Self(), err
	})
	worker.Handle(w, func(ctx context.Context, r Decode) (transport.Result, error) {
		moved, err := arrival.Wait(ctx)
		if err == nil {
			err = check(cache, r.ID, blocks)
		}
		if err == nil {
			fmt.Printf("%s arrived, and all %d bytes of its KV cache are right\n", r.ID, moved.Bytes)
		}
		return moved, err
	})
	return nil
}

// newServer sets up what prefill and decode share: a site, the weights and a cache.
func newServer(w *worker.Worker, role kvcache.Role) (*kvcache.Engine, *kvcache.Cache, error) {
	site, err := newSite(w)
	if err != nil {
		return nil, nil, err
	}
	model := weights.NewReceiver(site.endpoint)
	worker.Handle(w, func(ctx context.Context, offer weights.Offer) (weights.Result, error) {
		loaded, err := model.Load(ctx, offer, site.options()...)
		if err != nil {
			return loaded, err
		}
		digest, err := model.Digest(ctx)
		if err == nil {
			fmt.Printf("weights sha256=%s\n", digest)
		}
		return loaded, err
	})
	engine, err := kvcache.New(kvcache.Config{Role: role, ID: w.String(), Endpoint: site.endpoint, GPU: site.ordinal})
	if err == nil {
		err = engine.Start()
	}
	if err != nil {
		return nil, nil, err
	}
	cache, err := engine.Allocate(kvcache.FastDeploy(geometry, cacheBlocks))
	return engine, cache, err
}
