package kvcache

import (
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/kvcache/internal/plan"
	"github.com/muster/muster/kvcache/internal/spans"
	"github.com/muster/muster/transport"
)

// tensorAlignment is that of CUDA's own allocations, which kernels count on.
const tensorAlignment = 256

// memory is the tensors of a cache, and their registrations. Only tensors and
// parts may be read without the engine's control mutex; they never change.
type memory struct {
	tensors []transport.Memory
	parts   []spans.Part
	spans   []transport.Memory
	regions []transport.Region // Of the spans.

	// What the engine allocated, if anything.
	buffer   *transport.Buffer
	onDevice *transport.DeviceMemory
}

// callersMemory checks tensors against a layout.
func callersMemory(l layout, tensors []transport.Memory) (*memory, error) {
	grids := l.tensorGrids()
	if len(tensors) != len(grids) {
		return nil, fmt.Errorf("the layout has %d tensors, but memory was given for %d; see Layout.TensorSizes", len(grids), len(tensors))
	}
	m, placed := &memory{}, make([]plan.Placed, len(tensors))
	for i, tensor := range tensors {
		switch need := grids[i].Extent(); {
		case tensor.Host != nil && tensor.Device != nil:
			return nil, fmt.Errorf("tensor %d: set either Host or Device", i)
		case tensor.Size() < need:
			return nil, fmt.Errorf("tensor %d: %d blocks need %d bytes, but it has %d", i, l.Blocks, need, tensor.Size())
		case !spans.SameSpace(tensor, tensors[0]):
			return nil, fmt.Errorf("tensors 0 and %d are apart: a cache is all in host memory, or all on one GPU", i)
		case spans.Address(tensor) <= 0:
			return nil, fmt.Errorf("tensor %d has no valid address", i)
		}
		placed[i] = plan.Placed{Grid: grids[i], Address: spans.Address(tensor)}
		m.tensors = append(m.tensors, tensor.Slice(0, tensor.Size()))
	}
	if a, b, found := plan.Overlap(placed); found {
		return nil, fmt.Errorf("elements of tensors %d and %d overlap", a, b)
	}
	m.spans, m.parts = spans.Merge(tensors)
	return m, nil
}

// allocate puts every tensor in one span.
func (e *Engine) allocate(l layout, onDevice bool) (m *memory, err error) {
	m = &memory{}
	grids, size := l.tensorGrids(), int64(0)
	for _, grid := range grids {
		m.parts = append(m.parts, spans.Part{Offset: size})
		size += (grid.Size() + tensorAlignment - 1) &^ (tensorAlignment - 1)
	}
	if onDevice {
		allocated, err := e.device.Alloc(size)
		if err != nil {
			return nil, err
		}
		m.onDevice, m.spans = &allocated, []transport.Memory{{Device: &allocated}}
	} else {
		if m.buffer, err = e.endpoint.Alloc(size); err != nil {
			return nil, err
		}
		m.spans = []transport.Memory{{Host: m.buffer.Bytes()}}
	}
	for i, grid := range grids {
		m.tensors = append(m.tensors, m.spans[0].Slice(m.parts[i].Offset, grid.Size()))
	}
	return m, nil
}

func (m *memory) register(endpoint transport.Endpoint) error {
	for _, span := range m.spans {
		region, err := endpoint.Register(span)
		if err != nil {
			return err
		}
		m.regions = append(m.regions, region)
	}
	return nil
}

func (m *memory) places() []plan.Place {
	places := make([]plan.Place, len(m.parts))
	for i, part := range m.parts {
		places[i] = plan.Place{Region: m.regions[part.Span], Offset: part.Offset}
	}
	return places
}

// release may be called again, as it is to free what was only discarded.
func (m *memory) release(e *Engine, releaseHost func(*transport.Buffer)) (err error) {
	for _, region := range m.regions {
		e.endpoint.Deregister(region)
	}
	if m.regions = nil; m.buffer != nil {
		releaseHost(m.buffer)
	}
	if m.onDevice != nil {
		err, m.onDevice = e.device.Free(*m.onDevice), nil
	}
	return err
}

// A renewal is the next region of one of a cache's spans.
type renewal struct {
	cache  *Cache
	span   int
	region transport.Region
}

// Remap registers anew all of the caches' memory that overlaps the ranges, as is
// needed once other pages stand behind the same addresses, after a memory fault
// for one. The old regions become stale, and the transfers of those caches fail at
// both ends with [transport.ErrStale]. After an error nothing has changed.
func (e *Engine) Remap(ranges ...transport.Memory) error {
	e.control.Lock()
	defer e.control.Unlock()
	renewals, err := e.renew(ranges)
	if err == nil {
		e.mu.Lock()
		for i := range renewals {
			r := &renewals[i]
			regions := r.cache.memory.regions
			regions[r.span], r.region = r.region, regions[r.span]
		}
		for i, r := range renewals {
			if i == 0 || r.cache != renewals[i-1].cache {
				r.cache.places = r.cache.memory.places()
				r.cache.abortTransfers(fmt.Errorf("%w: %s has remapped the cache", transport.ErrStale, e.id))
			}
		}
		e.mu.Unlock()
	}
	for _, r := range renewals { // These are now the old regions, unless there was an error.
		e.endpoint.Deregister(r.region)
	}
	if err != nil {
		return fmt.Errorf("remap: %w", err)
	}
	return nil
}

// renew returns the renewals that it has made, cache by cache, also with an error.
func (e *Engine) renew(ranges []transport.Memory) (renewals []renewal, err error) {
	if err := e.check(); err != nil {
		return nil, err
	}
	found := make([]bool, len(ranges))
	for _, c := range e.caches {
		for i, span := range c.memory.spans {
			overlaps := false
			for j, r := range ranges {
				if spans.Overlap(span, r) {
					found[j], overlaps = true, true
				}
			}
			if !overlaps {
				continue
			}
			region, err := e.endpoint.Register(span)
			if err != nil {
				return renewals, err
			}
			renewals = append(renewals, renewal{c, i, region})
		}
	}
	if i := slices.Index(found, false); i >= 0 {
		err = fmt.Errorf("%w: none overlaps range %d, of %d bytes at %#x", ErrNotFound, i, ranges[i].Size(), spans.Address(ranges[i]))
	}
	return renewals, err
}

// mark captures device work on the cache's GPU, or for host memory on the engine's. A GPU that was
// left out must not stand for GPU 0: its default stream would be waited for, and the blocks read too early.
func (c *Cache) mark(after transport.After) (*cuda.Event, error) {
	switch device, own := c.memory.tensors[0].Device, c.engine.config.GPU; {
	case after.IsZero():
	case device != nil && after.GPU != 0 && after.GPU != device.GPU:
		return nil, fmt.Errorf("the work to wait for is on GPU %d, and the cache on GPU %d", after.GPU, device.GPU)
	case device != nil:
		after.GPU = device.GPU
	case own == nil:
		return nil, fmt.Errorf("%w: to wait for device work on a cache in host memory, the engine needs a GPU", errors.ErrUnsupported)
	case after.GPU == 0:
		after.GPU = *own
	}
	return cuda.Mark(after)
}
