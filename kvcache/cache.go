package kvcache

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/muster/muster/kvcache/internal/holds"
	"github.com/muster/muster/kvcache/internal/plan"
	"github.com/muster/muster/transport"
)

// A Cache is a pool of blocks, each with a K and a V part in every layer. The
// application decides which blocks a request uses.
type Cache struct {
	engine *Engine
	id     int
	layout layout
	memory *memory

	// Guarded by the engine's mutex.
	places       []plan.Place // Of the tensors. Transfers share it, so it is replaced and never changed.
	holds        *holds.Table
	transfers    map[*holds.Hold]*transfer
	shared       map[*holds.Hold]string // The keys from Share.
	unregistered bool
}

// A CacheOption configures [Engine.Register] or [Engine.Allocate].
type CacheOption func(*cacheOptions)

type cacheOptions struct {
	keys   []string
	onHost bool
}

// WithKeys names the new cache, as [Cache.AddKey] does. If one is taken, no cache is made.
func WithKeys(keys ...string) CacheOption {
	return func(o *cacheOptions) { o.keys = append(o.keys, keys...) }
}

// OnHost has Allocate take host memory, though the engine has a GPU.
func OnHost() CacheOption { return func(o *cacheOptions) { o.onHost = true } }

func cacheOptionsOf(opts []CacheOption) (o cacheOptions) {
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

// Register makes a cache of the caller's memory, on the host or on a GPU, which
// must stay valid until the cache or the engine is closed. The tensors are in
// the order of [Layout.TensorSizes], and may share allocations.
func (e *Engine) Register(description Layout, tensors []transport.Memory, opts ...CacheOption) (*Cache, error) {
	return e.addCache("register", description, cacheOptionsOf(opts).keys, func(l layout) (*memory, error) { return callersMemory(l, tensors) })
}

// Allocate makes a cache of zeros on the engine's GPU, or in host memory if it
// has none. It lasts until it or the engine is closed.
func (e *Engine) Allocate(description Layout, opts ...CacheOption) (*Cache, error) {
	o := cacheOptionsOf(opts)
	return e.addCache("allocate", description, o.keys, func(l layout) (*memory, error) { return e.allocate(l, e.device != nil && !o.onHost) })
}

func (e *Engine) addCache(verb string, description Layout, keys []string, obtain func(layout) (*memory, error)) (_ *Cache, err error) {
	e.control.Lock()
	defer e.control.Unlock()
	c := &Cache{engine: e, transfers: map[*holds.Hold]*transfer{}, shared: map[*holds.Hold]string{}}
	c.layout, err = checkLayout(description)
	if err = cmp.Or(e.check(), err); err == nil {
		c.memory, err = obtain(c.layout)
	}
	if err == nil {
		if err = c.enter(keys); err != nil {
			err = errors.Join(err, c.memory.release(e, (*transport.Buffer).Free))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s cache: %w", verb, err)
	}
	return c, nil
}

// enter registers the cache's memory, and gives it its id and keys.
func (c *Cache) enter(keys []string) error {
	e := c.engine
	if err := c.memory.register(e.endpoint); err != nil {
		return err
	}
	c.places, c.holds = c.memory.places(), holds.New(c.layout.Blocks)
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, key := range keys {
		if err := c.addKey(key, nil); err != nil {
			c.removeKeys()
			return err
		}
	}
	e.lastCache++
	c.id, e.caches[e.lastCache] = e.lastCache, c
	return nil
}

// Close cancels the cache's transfers, without waiting for any peer, and
// frees its memory if the engine allocated it. When it returns, nothing touches
// the memory any more. It may be called again.
func (c *Cache) Close() error {
	e := c.engine
	e.control.Lock()
	defer e.control.Unlock()
	e.mu.Lock()
	c.unregistered = true
	c.removeKeys()
	ending := c.abortTransfers(fmt.Errorf("%w: %s has unregistered the cache", ErrCanceled, e.id))
	delete(e.caches, c.id)
	e.mu.Unlock()
	for _, t := range ending {
		<-t.done
	}
	return c.memory.release(e, (*transport.Buffer).Free)
}

// abortTransfers needs the engine's mutex. Those that it returns end once their reads have.
func (c *Cache) abortTransfers(cause error) (ending []*transfer) {
	for _, t := range c.transfers {
		t.abort(cause)
		ending = append(ending, t)
	}
	return ending
}

// take needs the engine's mutex.
func (c *Cache) take(hold *holds.Hold) error {
	if block, taken := c.holds.Take(hold); !taken {
		return fmt.Errorf("block %d is %w: it is listed twice, or another transfer or a key holds it", block, ErrBusy)
	}
	return nil
}

// usable needs the engine's mutex.
func (c *Cache) usable() error {
	if c.unregistered {
		return errUnregistered
	}
	return c.engine.usable()
}

// ID returns the cache's number in its engine. They start at 1, and none is used twice.
func (c *Cache) ID() int { return c.id }

// Layout describes the cache, with its defaults filled in.
func (c *Cache) Layout() Layout { return c.layout.Layout }

// Tensors returns the cache's memory, in the order of [Layout.TensorSizes]. What
// the engine allocated is valid until the cache or the engine is closed; then there is none.
func (c *Cache) Tensors() (tensors []transport.Memory) {
	if !c.stands() {
		return nil
	}
	for _, tensor := range c.memory.tensors {
		tensors = append(tensors, tensor.Slice(0, tensor.Size()))
	}
	return tensors
}

func (c *Cache) stands() bool {
	c.engine.mu.Lock()
	defer c.engine.mu.Unlock()
	return c.usable() == nil
}

// Block returns the memory of a block in one layer, which is valid as that of
// [Cache.Tensors] is. It returns nil for device memory, for a layer, block or V
// that the cache does not have, and if a block's K is not one run of bytes.
func (c *Cache) Block(layer, block int) (k, v []byte) {
	grid := &c.layout.grids[0]
	size, dense := grid.DenseBlock()
	if !dense || layer < 0 || layer >= grid.Layers || block < 0 || block >= grid.Blocks || c.memory.tensors[0].Device != nil || !c.stands() {
		return nil, nil
	}
	var parts [2][]byte
	for kv := range grid.KV {
		tensor, offset := grid.Locate(layer, kv)
		parts[kv] = c.memory.tensors[tensor].Slice(offset+int64(block)*grid.Strides.Block, size).Host
	}
	return parts[0], parts[1]
}

// Held returns how many blocks unfinished transfers, and keys from [Cache.Share], hold.
func (c *Cache) Held() int {
	c.engine.mu.Lock()
	defer c.engine.mu.Unlock()
	return c.holds.Held()
}

// Reclaim takes blocks back from every transfer that holds one, the pulls that
// peers make by key included. Those fail rather than deliver what is written to
// the blocks afterwards. It removes the keys that [Cache.Share] gave them, and waits for no peer.
func (c *Cache) Reclaim(blocks ...int) error {
	narrowed, err := narrow(blocks)
	if err = cmp.Or(err, c.layout.checkBlocks(narrowed)); err != nil {
		return fmt.Errorf("reclaim blocks: %w", err)
	}
	var ending []*transfer
	c.engine.mu.Lock()
	for hold := range c.holds.Touching(narrowed) {
		if key, shared := c.shared[hold]; shared {
			c.removeKey(key)
		} else {
			ending = append(ending, c.transfers[hold])
		}
	}
	for _, t := range ending {
		t.abort(fmt.Errorf("%w: %s has taken its blocks back", ErrCanceled, c.engine.id))
	}
	c.engine.mu.Unlock()
	for _, t := range ending {
		<-t.done
	}
	return nil
}
