package kvcache

import (
	"errors"
	"fmt"

	"github.com/muster/muster/transport"
)

// A Layer is the memory of one layer's K and V tensors, each from the start of
// its block 0. The two may interleave within one allocation.
type Layer struct {
	K, V transport.Memory
}

// A Cache is a pool of blocks, each with a K and a V part in every layer. The
// application decides which blocks a request uses.
type Cache struct {
	engine  *Engine
	layout  layout
	tensors []transport.Memory // K, then V, for each layer.
	regions []transport.Region // Of the tensors.
	owned   *transport.Buffer  // Nil for the caller's memory.

	// Guarded by the engine's mutex.
	holds []int32 // For each block, the pushes that read it, or filling.
	held  int
}

// filling marks a block that an arrival writes.
const filling = -1

// Allocate makes a cache of zeroed host memory, in the order [block, head, token,
// dim]. It lasts until the engine is closed.
func (e *Engine) Allocate(geometry Geometry, blocks int) (*Cache, error) {
	l, err := checkLayout(Layout{Geometry: geometry, Blocks: blocks})
	if err != nil {
		return nil, fmt.Errorf("allocate cache: %w", err)
	}
	c := &Cache{engine: e, layout: l}
	if c.owned, err = transport.Alloc(2 * int64(geometry.Layers) * l.tensorSize); err != nil {
		return nil, fmt.Errorf("allocate cache: %w", err)
	}
	for rest := c.owned.Bytes(); len(rest) > 0; rest = rest[l.tensorSize:] {
		c.tensors = append(c.tensors, transport.Memory{Host: rest[:l.tensorSize]})
	}
	if err := e.add(c); err != nil {
		c.owned.Free()
		return nil, fmt.Errorf("allocate cache: %w", err)
	}
	return c, nil
}

// Register makes a cache of the caller's memory, which must stay valid until the engine is closed.
func (e *Engine) Register(description Layout, layers []Layer) (*Cache, error) {
	l, err := checkLayout(description)
	if err != nil {
		return nil, fmt.Errorf("register cache: %w", err)
	}
	if len(layers) != l.Geometry.Layers {
		return nil, fmt.Errorf("register cache: the geometry has %d layers, but memory was given for %d", l.Geometry.Layers, len(layers))
	}
	c := &Cache{engine: e, layout: l}
	for i, layer := range layers {
		if min(layer.K.Size(), layer.V.Size()) < l.tensorSize {
			return nil, fmt.Errorf("register cache: layer %d: %d blocks need %d bytes, but K has %d and V has %d",
				i, l.Blocks, l.tensorSize, layer.K.Size(), layer.V.Size())
		}
		c.tensors = append(c.tensors, layer.K, layer.V)
	}
	if err := e.add(c); err != nil {
		return nil, fmt.Errorf("register cache: %w", err)
	}
	return c, nil
}

func (e *Engine) add(c *Cache) error {
	c.holds = make([]int32, c.layout.Blocks)
	for _, tensor := range c.tensors {
		region, err := e.endpoint.Register(tensor)
		if err != nil {
			c.deregister()
			return err
		}
		c.regions = append(c.regions, region)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		c.deregister()
		return errEngineClosed
	}
	e.caches = append(e.caches, c)
	return nil
}

func (c *Cache) deregister() {
	for _, region := range c.regions {
		c.engine.endpoint.Deregister(region)
	}
}

// Layout describes the cache, with its strides filled in.
func (c *Cache) Layout() Layout { return c.layout.Layout }

// Block returns the memory of a block in one layer, which is valid until the
// engine is closed. It returns nil for device memory, and for a layer or block
// that the cache does not have.
func (c *Cache) Block(layer, block int) (k, v []byte) {
	l := &c.layout
	if layer < 0 || layer >= l.Geometry.Layers || block < 0 || block >= l.Blocks {
		return nil, nil
	}
	in := func(tensor transport.Memory) []byte {
		if tensor.Device != nil {
			return nil
		}
		return tensor.Host[l.offset(block):][:l.blockSize:l.blockSize]
	}
	return in(c.tensors[2*layer]), in(c.tensors[2*layer+1])
}

// Held returns how many blocks unfinished transfers hold.
func (c *Cache) Held() int {
	c.engine.mu.Lock()
	defer c.engine.mu.Unlock()
	return c.held
}

// hold takes all the blocks or none. Pushes may share a block, as requests share
// a prefix; an arrival needs its blocks alone.
func (c *Cache) hold(blocks []int, toFill bool) error {
	for i, block := range blocks {
		if c.holds[block] == filling || toFill && c.holds[block] > 0 {
			c.release(blocks[:i])
			return fmt.Errorf("block %d is %w: it is listed twice, or another transfer holds it", block, ErrBusy)
		}
		if c.holds[block] == 0 {
			c.held++
		}
		if c.holds[block]++; toFill {
			c.holds[block] = filling
		}
	}
	return nil
}

func (c *Cache) release(blocks []int) {
	for _, block := range blocks {
		if c.holds[block] = max(0, c.holds[block]-1); c.holds[block] == 0 {
			c.held--
		}
	}
}

// checkAfter keeps an event that a back end for host memory would refuse from ending the link.
func (c *Cache) checkAfter(after transport.After) error {
	if after != (transport.After{}) && c.tensors[0].Device == nil {
		return fmt.Errorf("%w: a cache in host memory cannot wait for device work", errors.ErrUnsupported)
	}
	return nil
}
