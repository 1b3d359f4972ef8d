package store

import "container/list"

// A waiter is a parked wait or barrier. The table's lock guards it.
type waiter struct {
	// lines is the table's awaiting or barriers, and places has its place in the line of each key that it lacks.
	lines  map[string]*list.List
	places map[string]*list.Element
	// size is the count that opens its barrier.
	size int64
	// over is closed when it is satisfied or withdrawn.
	over      chan struct{}
	satisfied bool
	// offered is the queue whose item woke it, if any.
	offered *string
}

// park returns nil if there is no key to wait for.
func park(lines map[string]*list.List, keys []string) *waiter {
	if len(keys) == 0 {
		return nil
	}
	w := &waiter{lines: lines, places: map[string]*list.Element{}, over: make(chan struct{})}
	for _, key := range keys {
		if lines[key] == nil {
			lines[key] = list.New()
		}
		if w.places[key] == nil {
			w.places[key] = lines[key].PushBack(w)
		}
	}
	return w
}

func (w *waiter) leave(key string, satisfied bool) {
	if w.lines[key].Remove(w.places[key]); w.lines[key].Len() == 0 {
		delete(w.lines, key)
	}
	if delete(w.places, key); len(w.places) == 0 {
		w.satisfied = satisfied
		close(w.over)
	}
}

func (w *waiter) withdraw() {
	for key := range w.places {
		w.leave(key, false)
	}
}

func (t *table) wakeFirst(key string) *waiter {
	w := t.awaiting[key].Front().Value.(*waiter)
	w.leave(key, true)
	return w
}

// offer wakes only one waiter for an item of a queue, since torch's blocking pop fails if it then finds none.
func (t *table) offer(key string) {
	if t.awaiting[key] != nil && len(t.queues[key]) > 0 {
		t.wakeFirst(key).offered = &key
	}
}

// arrive counts one more at a barrier. It returns nil if that opens it.
func (t *table) arrive(key string, size int64) (*waiter, error) {
	count, err := t.add(key, 1)
	if err != nil {
		return nil, err
	}
	// Those at one barrier give the same size, so the first speaks for the rest.
	for t.barriers[key] != nil {
		first := t.barriers[key].Front().Value.(*waiter)
		if count < first.size {
			break
		}
		first.leave(key, true)
	}
	if count >= size {
		return nil, nil
	}
	w := park(t.barriers, []string{key})
	w.size = size
	return w, nil
}
