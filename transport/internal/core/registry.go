package core

import (
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/muster/muster/transport"
)

// A registry holds an endpoint's registered memory. Links touch that memory
// only under the read lock, and hold it only for one call that cannot block, so
// taking the write lock fences them all without waiting for a peer.
type registry struct {
	mu       sync.RWMutex
	memory   map[transport.Region][]byte // Nil once closed.
	last     transport.Region
	removals uint64
}

func newRegistry() *registry {
	// A random start keeps a restarted endpoint from honouring its predecessor's regions.
	return &registry{memory: map[transport.Region][]byte{}, last: transport.Region(rand.Uint64() >> 1)}
}

func (r *registry) add(memory []byte) (transport.Region, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.memory == nil {
		return 0, errEndpointClosed
	}
	r.last++
	r.memory[r.last] = memory
	return r.last, nil
}

func (r *registry) remove(region transport.Region) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.memory, region)
	r.removals++
}

func (r *registry) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.memory = nil
	r.removals++
}

// A span is a run of bytes in one region.
type span struct {
	region         transport.Region
	offset, length int64
}

// appendSpan adds s to spans, or lengthens the last one if s follows on from it.
func appendSpan(spans []span, s span) []span {
	if n := len(spans); n > 0 {
		if last := &spans[n-1]; last.region == s.region && last.offset+last.length == s.offset {
			last.length += s.length
			return spans
		}
	}
	return append(spans, s)
}

// A fault is why a span cannot be reached. It travels in refusals.
type fault struct {
	span
	size int64 // Of the region, or unregistered.
}

const unregistered = -1

func (f *fault) describe(whose string) error {
	if f.size == unregistered {
		return fmt.Errorf("%w: %s region %#x is not registered", transport.ErrStale, whose, f.region)
	}
	return fmt.Errorf("%w: %d bytes at offset %d of %s region %#x, which has %d",
		transport.ErrOutOfRange, f.length, f.offset, whose, f.region, f.size)
}

// resolve returns the bytes of a span. The caller holds the read lock.
func (r *registry) resolve(s span) ([]byte, *fault) {
	memory, ok := r.memory[s.region]
	if !ok {
		return nil, &fault{s, unregistered}
	}
	if size := int64(len(memory)); s.offset < 0 || s.length < 0 || s.length > size-s.offset {
		return nil, &fault{s, size}
	}
	return memory[s.offset : s.offset+s.length], nil
}

// checkLocal finds the first piece that has nowhere to land.
func (r *registry) checkLocal(pieces []transport.Piece) error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for i, p := range pieces {
		if _, f := r.resolve(span{p.Local, p.LocalOffset, p.Length}); f != nil {
			return fmt.Errorf("piece %d: %w", i, f.describe("local"))
		}
	}
	return nil
}

// A view is a list of spans in use by one goroutine. As a [guard], it admits
// that goroutine for as long as all of them stay registered.
type view struct {
	registry *registry
	spans    []span
	removals uint64 // The registry's count when the spans were last found.
	fault    *fault // Why entry was refused.
}

// open points the view at spans, and appends their bytes to buffers.
func (v *view) open(spans []span, buffers [][]byte) ([][]byte, bool) {
	v.registry.mu.RLock()
	defer v.registry.mu.RUnlock()
	v.spans, v.removals, v.fault = spans, v.registry.removals, nil
	for _, s := range spans {
		var memory []byte
		if memory, v.fault = v.registry.resolve(s); v.fault != nil {
			return buffers, false
		}
		buffers = append(buffers, memory)
	}
	return buffers, true
}

func (v *view) enter() bool {
	v.registry.mu.RLock()
	if v.removals == v.registry.removals {
		return true
	}
	for _, s := range v.spans {
		if _, v.fault = v.registry.resolve(s); v.fault != nil {
			v.registry.mu.RUnlock()
			return false
		}
	}
	v.removals = v.registry.removals
	return true
}

func (v *view) leave() { v.registry.mu.RUnlock() }
