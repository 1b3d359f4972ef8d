package kvcache

import (
	"cmp"
	"context"
	"fmt"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/kvcache/internal/holds"
)

// A named is what a key stands for: a cache, or some of its blocks.
type named struct {
	cache *Cache
	hold  *holds.Hold // Nil for the whole cache.
}

// AddKey gives the cache a name, such as a model's, that nothing else in the engine
// has. It also lets peers find the cache, and read any of its blocks with
// [Cache.PullFrom], whatever they hold. For blocks that are reused, see [Cache.Share].
func (c *Cache) AddKey(key string) error {
	c.engine.mu.Lock()
	defer c.engine.mu.Unlock()
	return c.addKey(key, nil)
}

// Share gives a key to some finished blocks, such as a prefix's. Any number of peers
// may then [Cache.PullFrom] it, as from a cache of just these blocks in this order.
// The key holds them until it is removed. Call [Cache.Reclaim] before writing one
// again: that removes the key too, so no pull, early or late, succeeds with other bytes.
func (c *Cache) Share(key string, blocks []int) error {
	s, err := newSelection(blocks, false, 0, Layers{})
	if err == nil {
		s, err = s.within(c.layout)
	}
	if err == nil {
		c.engine.mu.Lock()
		defer c.engine.mu.Unlock()
		err = c.addKey(key, &holds.Hold{Blocks: s.blocks, EndLayer: s.layers.Count})
	}
	if err != nil {
		return fmt.Errorf("share blocks: %w", err)
	}
	return nil
}

// RemoveKey takes a key away, if the cache has it. Pulls that have begun go on; see [Cache.Reclaim].
func (c *Cache) RemoveKey(key string) {
	c.engine.mu.Lock()
	defer c.engine.mu.Unlock()
	c.removeKey(key)
}

// addKey, removeKey and removeKeys need the engine's mutex.
func (c *Cache) addKey(key string, hold *holds.Hold) error {
	if err := cmp.Or(c.usable(), checkName("a key", key)); err != nil {
		return err
	}
	if other, found := c.engine.keys[key]; found && other != (named{c, hold}) {
		return fmt.Errorf("key %q is %w by cache %d", key, ErrBusy, other.cache.id)
	}
	if hold != nil {
		if err := c.take(hold); err != nil {
			return err
		}
		c.shared[hold] = key
	}
	c.engine.keys[key] = named{c, hold}
	return nil
}

func (c *Cache) removeKey(key string) {
	n := c.engine.keys[key]
	if n.cache != c {
		return
	}
	if delete(c.engine.keys, key); n.hold != nil {
		c.holds.Release(n.hold)
		delete(c.shared, n.hold)
	}
}

func (c *Cache) removeKeys() {
	for key := range c.engine.keys {
		c.removeKey(key)
	}
}

// resolve turns a peer's selection within what a key names into one within the cache.
func (n named) resolve(s selection) (selection, error) {
	l := n.cache.layout
	if len(s.blocks) > maxListedBlocks {
		return s, fmt.Errorf("%d blocks exceed the limit of %d for a request", len(s.blocks), maxListedBlocks)
	}
	if n.hold == nil {
		return s.within(l)
	}
	l.Blocks = len(n.hold.Blocks)
	s, err := s.within(l)
	if err != nil {
		return s, fmt.Errorf("among the blocks that the key names: %w", err)
	}
	for i, block := range s.blocks {
		s.blocks[i] = n.hold.Blocks[block]
	}
	if s.whole {
		s.blocks, s.whole = n.hold.Blocks, false
	}
	return s, nil
}

// Cache returns the cache that has an id.
func (e *Engine) Cache(id int) (*Cache, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.usable(); err != nil {
		return nil, err
	}
	if e.caches[id] == nil {
		return nil, fmt.Errorf("%w: %s has none with the id %d", ErrNotFound, e.id, id)
	}
	return e.caches[id], nil
}

// Find returns the cache that has a key.
func (e *Engine) Find(key string) (*Cache, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	n, err := e.find(key)
	return n.cache, err
}

func (e *Engine) find(key string) (named, error) {
	if err := e.usable(); err != nil {
		return named{}, err
	}
	n, found := e.keys[key]
	if !found {
		return n, noKey(e.id, key)
	}
	return n, nil
}

func noKey(id, key string) error {
	return fmt.Errorf("%w: %s has none with the key %.253q", ErrNotFound, id, key)
}

// FindOn returns the id and layout of the cache that has a key on a peer, which it links to if need be.
func (e *Engine) FindOn(ctx context.Context, peer Peer, key string) (id int, description Layout, err error) {
	found, err := e.askFor(ctx, peer, key)
	if err == nil && found.GetLayout() == nil {
		err = noKey(peer.ID, key)
	}
	l, malformed := decodeLayout(found.GetLayout())
	if err = cmp.Or(err, malformed); err != nil {
		return 0, Layout{}, fmt.Errorf("find cache: %w", err)
	}
	return int(found.Id), l.Layout, nil
}

func (e *Engine) askFor(ctx context.Context, peer Peer, key string) (*datapb.CacheFound, error) {
	if err := checkName("a key", key); err != nil {
		return nil, err
	}
	l, err := e.linkTo(ctx, peer)
	if err != nil {
		return nil, err
	}
	return l.ask(ctx, key)
}

// ask fails only if the link or the context ends.
func (l *link) ask(ctx context.Context, key string) (*datapb.CacheFound, error) {
	e, answer := l.engine, make(chan *datapb.CacheFound, 1)
	e.mu.Lock()
	number := e.nextLeg(pulled)
	l.finds[number] = answer
	l.post(&datapb.CacheNotice{Leg: number, Step: &datapb.CacheNotice_Find{Find: key}})
	e.mu.Unlock()
	defer func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(l.finds, number)
	}()
	select {
	case found := <-answer:
		return found, nil
	case <-l.life.Done():
		return nil, context.Cause(l.life)
	case <-ctx.Done():
		return nil, l.blame(ctx.Err())
	}
}

// answerFind needs the engine's mutex.
func (l *link) answerFind(number uint64, key string) {
	found := &datapb.CacheFound{}
	if c := l.engine.keys[key].cache; c != nil {
		found.Id, found.Layout = int64(c.id), c.layout.encode()
	}
	l.post(&datapb.CacheNotice{Leg: number, Step: &datapb.CacheNotice_Found{Found: found}})
}
