package main

import (
	"crypto/rand"
	"errors"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/auto"
	"github.com/muster/muster/transport/rdma"
)

// llama is the cache of Llama 3 8B, in which a block's K or V in one layer is one piece.
var llama = kvcache.Geometry{Layers: 32, Heads: 8, HeadDim: 128, BlockTokens: 16, DType: transport.BF16}

const (
	pieceSize  = 32 << 10
	cacheKey   = "llama"
	sourceRole = "source"
)

func newKey() []byte { return []byte(rand.Text() + rand.Text()) }

// A pull describes both ends of a transfer of KV cache.
type pull struct {
	Backend string
	RDMA    rdma.Options
	// Device is the GPU that has the caches, or nil for host memory.
	Device *int
	// Direct makes it an error if bytes are staged through other memory.
	Direct bool
	Size   int64
	Key    []byte
}

// startEngine returns an engine with a cache of twice as many blocks as a request has.
func (p pull) startEngine(role kvcache.Role) (*kvcache.Engine, *kvcache.Cache, error) {
	engine, err := kvcache.New(kvcache.Config{
		Role: role, ID: string(role), GPU: p.Device, Listen: "127.0.0.1:0",
		Key: p.Key, Options: auto.Options{Backends: []string{p.Backend}, RDMA: p.RDMA},
	})
	if err != nil {
		return nil, nil, err
	}
	if err := engine.Start(); err != nil {
		return nil, nil, err
	}
	blocks := p.Size / int64(2*llama.Layers*pieceSize)
	cache, err := engine.Allocate(kvcache.FastDeploy(llama, 2*int(blocks)), kvcache.WithKeys(cacheKey))
	if err != nil {
		return nil, nil, errors.Join(err, engine.Close())
	}
	return engine, cache, nil
}

// serveSource is the process that is pulled from. For each round, it lays that round's pattern over its tensors, end to end.
func serveSource(from parent) error {
	var p pull
	err := from.orders.Decode(&p)
	var b bench
	if err == nil && p.Device != nil {
		b.gpu, err = cuda.Open(*p.Device)
	}
	if err != nil {
		return err
	}
	engine, cache, err := p.startEngine(kvcache.Prefill)
	if err != nil {
		return err
	}
	defer engine.Close()
	return from.follow(engine.Self(), func(round int) (any, error) {
		for i, tensor := range cache.Tensors() {
			if err := b.write(tensor, patternOf(round).from(int64(i)*tensor.Size())); err != nil {
				return nil, err
			}
		}
		return struct{}{}, nil
	})
}
