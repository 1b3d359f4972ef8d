package kvcache

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	"github.com/muster/muster/internal/pb/datapb"
)

// AddKey gives the cache a name, such as a model's or a request's, that no other
// cache of the engine has. It also lets peers find the cache, and read any of its
// blocks with [Cache.PullFrom].
func (c *Cache) AddKey(key string) error {
	c.engine.mu.Lock()
	defer c.engine.mu.Unlock()
	if err := c.usable(); err != nil {
		return err
	}
	return c.addKey(key)
}

// RemoveKey takes a key away, if the cache has it. Pulls that have begun go on; see [Cache.Reclaim].
func (c *Cache) RemoveKey(key string) {
	c.engine.mu.Lock()
	defer c.engine.mu.Unlock()
	if c.engine.keys[key] == c {
		delete(c.engine.keys, key)
	}
}

func (c *Cache) addKey(key string) error {
	if err := checkName("a key", key); err != nil {
		return err
	}
	if other := c.engine.keys[key]; other != nil && other != c {
		return fmt.Errorf("key %q is %w by cache %d", key, ErrBusy, other.id)
	}
	c.engine.keys[key] = c
	return nil
}

func (c *Cache) removeKeys() {
	maps.DeleteFunc(c.engine.keys, func(_ string, other *Cache) bool { return other == c })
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
	return e.find(key)
}

func (e *Engine) find(key string) (*Cache, error) {
	if err := e.usable(); err != nil {
		return nil, err
	}
	if e.keys[key] == nil {
		return nil, noKey(e.id, key)
	}
	return e.keys[key], nil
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
	answer := make(chan *datapb.CacheFound, 1)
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
	if c := l.engine.keys[key]; c != nil {
		found.Id, found.Layout = int64(c.id), c.layout.encode()
	}
	l.post(&datapb.CacheNotice{Leg: number, Step: &datapb.CacheNotice_Found{Found: found}})
}
