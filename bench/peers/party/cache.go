//go:build linux

package party

import (
	"context"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
)

// Cache is one end of a transfer through package kvcache.
type Cache struct {
	pool
	cache *kvcache.Cache
	other []kvcache.Peer
}

// Start returns what the other end needs for Meet.
func (c *Cache) Start(s CacheSetup, self *kvcache.Peer) error {
	endpoint, err := s.open()
	if err != nil {
		return err
	}
	role := []kvcache.Role{kvcache.Prefill, kvcache.Decode}[s.Rank]
	engine, err := kvcache.New(kvcache.Config{Role: role, ID: string(role), Endpoint: endpoint})
	if err != nil {
		return err
	}
	if err := engine.Start(); err != nil {
		return err
	}
	if layout := kvcache.FastDeploy(s.Geometry, s.Blocks); s.Plain {
		tensors := make([]transport.Memory, s.Tensors)
		for i := range tensors {
			tensors[i].Host = make([]byte, s.Blocks*s.BlockBytes)
		}
		c.cache, err = engine.Register(layout, tensors)
	} else {
		c.cache, err = engine.Allocate(layout)
	}
	if err != nil {
		return err
	}
	for _, tensor := range c.cache.Tensors() {
		c.tensors = append(c.tensors, tensor.Host)
	}
	c.setup, *self = s, engine.Self()
	return nil
}

// Meet takes what the other end's Start returned.
func (c *Cache) Meet(other kvcache.Peer, _ *None) error {
	c.other = []kvcache.Peer{other}
	return nil
}

// Move does this end's part of the request, layer by layer, and names the back end.
func (c *Cache) Move(_ None, backend *string) error {
	ctx := context.Background()
	if c.setup.Rank != 0 {
		arrival, err := c.cache.Expect(ctx, kvcache.Request{ID: "request", Peers: c.other, Blocks: c.request.To})
		if err != nil {
			return err
		}
		result, err := arrival.Wait(ctx)
		*backend = result.Backend
		return err
	}
	departure, err := c.cache.Push(ctx, kvcache.Request{ID: "request", Peers: c.other, Blocks: c.request.From})
	for layer := 0; layer < c.setup.Geometry.Layers && err == nil; layer++ {
		err = departure.Write(layer)
	}
	if err == nil {
		_, err = departure.Wait(ctx)
	}
	return err
}
