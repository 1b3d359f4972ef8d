package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/worker"
)

// The calls, and their results. Every server has a handler for each.
type (
	// Prefill has a server compute a request, and stream its cache.
	Prefill struct {
		ID string
		To worker.Peer
	}
	// Decode has a server wait for a request's cache, and check it.
	Decode struct {
		ID   string
		From worker.Peer
	}
	// Decoded says how a cache arrived, and what is wrong with it, if anything.
	Decoded struct{ Backend, Wrong string }
	// Switch has a server finish its requests, and take another role.
	Switch struct{ Role kvcache.Role }
	// Audit fails if blocks stay held.
	Audit struct{}
	// Ping asks whether a server lives.
	Ping struct{}
)

// The calls that make trouble, which a real server would not have.
type (
	// Stall has a server stop halfway through its next Prefill, and return that.
	Stall struct{}
	// Die has a server's process killed, with no chance to tidy up.
	Die struct{}
)

// A server is a worker of either pool.
type server struct {
	worker *worker.Worker
	engine *kvcache.Engine
	cache  *kvcache.Cache
	// free holds scattered blocks, in sets that each take one request.
	free  chan []int
	stall chan Prefill
}

func newServer(role kvcache.Role) worker.Constructor {
	return func(ctx context.Context, w *worker.Worker) error {
		s, err := startServer(ctx, w, role)
		if err != nil {
			return err
		}
		worker.Handle(w, s.prefill)
		worker.Handle(w, s.decode)
		worker.Handle(w, s.switchRole)
		worker.Handle(w, s.audit)
		worker.Handle(w, func(context.Context, Ping) (none struct{}, _ error) { return none, nil })
		worker.Handle(w, func(ctx context.Context, _ Stall) (Prefill, error) { return receive(ctx, s.stall) })
		worker.Handle(w, func(ctx context.Context, _ Die) (struct{}, error) {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL) // A process may always signal itself.
			return receive[struct{}](ctx, nil)
		})
		return nil
	}
}

func startServer(ctx context.Context, w *worker.Worker, role kvcache.Role) (*server, error) {
	engine, err := w.StartCache(ctx, kvcache.Config{Role: role})
	if err != nil {
		return nil, err
	}
	// A real model would call Allocate, for memory on the worker's GPU.
	cache, err := engine.Allocate(kvcache.FastDeploy(geometry, inFlight*requestBlocks), kvcache.OnHost())
	if err != nil {
		return nil, err
	}
	s := &server{worker: w, engine: engine, cache: cache, free: make(chan []int, inFlight), stall: make(chan Prefill)}
	for blocks := range slices.Chunk(rand.Perm(inFlight*requestBlocks), requestBlocks) {
		s.free <- blocks
	}
	return s, nil
}

func (s *server) prefill(ctx context.Context, r Prefill) (none struct{}, err error) {
	blocks, err := receive(ctx, s.free)
	if err != nil {
		return none, err
	}
	defer func() { s.free <- blocks }()
	departure, err := s.cache.Push(ctx, kvcache.Request{ID: r.ID, Peers: s.worker.CachePeers(r.To), Blocks: blocks})
	if err != nil {
		return none, err
	}
	defer departure.Cancel()
	for layer := range geometry.Layers {
		compute(s.cache, r.ID, layer, blocks)
		if err := departure.Write(layer); err != nil { // The layer moves while the next is computed.
			return none, err
		}
		if layer+1 == geometry.Layers/2 {
			select {
			case s.stall <- r:
				<-departure.Done() // Only the engine's noticing the death frees these blocks.
			default:
			}
		}
	}
	_, err = departure.Wait(ctx)
	return none, err
}

func (s *server) decode(ctx context.Context, r Decode) (Decoded, error) {
	blocks, err := receive(ctx, s.free)
	if err != nil {
		return Decoded{}, err
	}
	defer func() { s.free <- blocks }() // No write lands in them after Receive, however it ends.
	moved, err := s.cache.Receive(ctx, kvcache.Request{ID: r.ID, Peers: s.worker.CachePeers(r.From), Blocks: blocks})
	if err != nil {
		return Decoded{}, err
	}
	return Decoded{Backend: moved.Backend, Wrong: check(s.cache, r.ID, blocks)}, nil
}

func (s *server) switchRole(ctx context.Context, r Switch) (none struct{}, _ error) {
	return none, s.whenIdle(ctx, func() error { return s.engine.SwitchRole(r.Role) })
}

func (s *server) audit(ctx context.Context, _ Audit) (none struct{}, _ error) {
	return none, s.whenIdle(ctx, func() error {
		if held := s.cache.Held(); held > 0 {
			return fmt.Errorf("its engine still holds %d blocks", held)
		}
		return nil
	})
}

// whenIdle takes every block, and so acts while no request is under way.
func (s *server) whenIdle(ctx context.Context, act func() error) error {
	for taken := range inFlight {
		blocks, err := receive(ctx, s.free)
		if err != nil {
			return fmt.Errorf("%d requests still hold blocks: %w", inFlight-taken, err)
		}
		defer func() { s.free <- blocks }()
	}
	return act()
}

func receive[T any](ctx context.Context, from <-chan T) (value T, _ error) {
	select {
	case value = <-from:
		return value, nil
	case <-ctx.Done():
		return value, ctx.Err()
	}
}
