package core

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
)

// A registry holds an endpoint's registered memory, and fences it without waiting
// for a peer. That memory is touched only under the read lock, for one system call,
// or under a claim. Whatever may wait for a GPU or a NIC takes a claim, since one
// writer that waits for the lock holds up the readers of every link.
type registry struct {
	backends []Backend
	// removing makes a second removal of a region wait for the first one's fence.
	removing sync.Mutex

	mu       sync.RWMutex
	entries  map[transport.Region]*entry
	last     transport.Region
	removals uint64

	claiming sync.Mutex // Taken under mu, or alone.
	claims   map[*claim]struct{}
}

// An entry is one region. It does not change.
type entry struct {
	transport.Memory
	size          int64
	gpu           *cuda.Device   // Nil for host memory.
	registrations []Registration // One for each back end.
}

// A claim is a use of some regions. Removing one of them cancels it, and waits for its release.
type claim struct {
	entries  map[transport.Region]*entry
	cancel   context.CancelCauseFunc
	released chan struct{}
}

func newRegistry(backends []Backend) *registry {
	return &registry{
		backends: backends, entries: map[transport.Region]*entry{}, claims: map[*claim]struct{}{},
		// A random start keeps a restarted endpoint from honouring its predecessor's regions.
		last: transport.Region(rand.Uint64() >> 1),
	}
}

func (r *registry) add(memory transport.Memory, writable bool) (_ transport.Region, err error) {
	e := &entry{Memory: memory, size: memory.Size()}
	if memory.Device != nil {
		if memory.Host != nil {
			return 0, errors.New("set either Host or Device")
		}
		device := *memory.Device // The caller may use its own again.
		e.Device = &device
		if e.gpu, err = cuda.Open(device.GPU); err != nil {
			return 0, err
		}
		if err := e.gpu.Check(device); err != nil {
			return 0, err
		}
	}
	for _, backend := range r.backends {
		registration, err := backend.Register(e.Memory, writable)
		if err != nil {
			e.close()
			return 0, fmt.Errorf("%s: %w", backend.Name(), err)
		}
		e.registrations = append(e.registrations, registration)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last++
	r.entries[r.last] = e
	return r.last, nil
}

func (e *entry) close() {
	for _, registration := range e.registrations {
		registration.Close()
	}
}

func (r *registry) remove(region transport.Region) {
	r.removing.Lock()
	defer r.removing.Unlock()
	r.mu.Lock()
	e := r.entries[region]
	delete(r.entries, region)
	r.removals++
	r.mu.Unlock()
	if e == nil {
		return
	}
	var cancelled []*claim
	r.claiming.Lock()
	for c := range r.claims {
		if c.entries[region] != nil {
			c.cancel(stale("local", region))
			cancelled = append(cancelled, c)
		}
	}
	r.claiming.Unlock()
	for _, c := range cancelled {
		<-c.released
	}
	e.close()
}

// close needs that nothing is added any more.
func (r *registry) close() {
	r.mu.RLock()
	regions := slices.Collect(maps.Keys(r.entries))
	r.mu.RUnlock()
	// Region 0 is none, and stands for a removal that another goroutine is still making.
	for _, region := range append(regions, 0) {
		r.remove(region)
	}
}

// claim fills in the entries of the regions that c names, and holds them until release.
// Those that are not registered stay nil.
func (r *registry) claim(c *claim) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for region := range c.entries {
		c.entries[region] = r.entries[region]
	}
	c.released = make(chan struct{})
	r.claiming.Lock()
	defer r.claiming.Unlock()
	r.claims[c] = struct{}{}
}

func (r *registry) release(c *claim) {
	r.claiming.Lock()
	defer r.claiming.Unlock()
	delete(r.claims, c)
	close(c.released)
}

// A finder finds the entries of spans, which mostly come in runs of one region.
// It is good for one holding of the read lock, or of a claim.
type finder struct {
	entries map[transport.Region]*entry
	region  transport.Region
	entry   *entry
}

func (f *finder) find(s span) (*entry, *fault) {
	if s.region != f.region {
		f.region, f.entry = s.region, f.entries[s.region]
	}
	if f.entry == nil {
		return nil, &fault{s, unregistered}
	}
	if !s.within(f.entry.size) {
		return nil, &fault{s, f.entry.size}
	}
	return f.entry, nil
}

// checkLocal finds the first piece that has nowhere to land. It also sums their
// lengths, and says whether any of them lands on a GPU.
func (r *registry) checkLocal(pieces []transport.Piece) (bytes int64, onGPU bool, err error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	regions := finder{entries: r.entries}
	for i := range pieces {
		p := &pieces[i]
		e, f := regions.find(span{p.Local, p.LocalOffset, p.Length})
		if f != nil {
			return 0, false, fmt.Errorf("piece %d: %w", i, f.describe("local"))
		}
		bytes, onGPU = bytes+p.Length, onGPU || e.gpu != nil
	}
	return bytes, onGPU, nil
}

// onGPU reports whether any of the spans is in device memory.
func (r *registry) onGPU(spans []span) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	regions := finder{entries: r.entries}
	return slices.ContainsFunc(spans, func(s span) bool {
		e, _ := regions.find(s)
		return e != nil && e.gpu != nil
	})
}
