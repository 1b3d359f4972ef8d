package core

// A view is a list of spans of host memory in use by one goroutine. As a [guard],
// it admits that goroutine for as long as all of them stay registered.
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
	regions := finder{entries: v.registry.entries}
	for _, s := range spans {
		var e *entry
		if e, v.fault = regions.find(s); v.fault != nil {
			return buffers, false
		}
		if e.gpu != nil { // It was registered after the request came, which only a guess could name.
			v.fault = &fault{s, unregistered}
			return buffers, false
		}
		buffers = append(buffers, e.Host[s.offset:s.offset+s.length])
	}
	return buffers, true
}

func (v *view) enter() bool {
	v.registry.mu.RLock()
	if v.removals == v.registry.removals {
		return true
	}
	regions := finder{entries: v.registry.entries}
	for _, s := range v.spans {
		if _, v.fault = regions.find(s); v.fault != nil {
			v.registry.mu.RUnlock()
			return false
		}
	}
	v.removals = v.registry.removals
	return true
}

func (v *view) leave() { v.registry.mu.RUnlock() }
