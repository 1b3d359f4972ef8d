// Package owner ties resources to the life of a worker.
package owner

import (
	"errors"
	"sync"
)

// Owner holds the endpoints, and whatever else ends with a worker actor. It is safe for concurrent use.
type Owner struct {
	mu      sync.Mutex
	closers []func() error
	loans   map[*func()]struct{}
	closed  bool
}

// Own has closer called when the actor stops, before those that were given
// earlier. If it has stopped already, Own calls closer at once and fails.
func (o *Owner) Own(closer func() error) error {
	o.mu.Lock()
	closed := o.closed
	if !closed {
		o.closers = append(o.closers, closer)
	}
	o.mu.Unlock()
	if closed {
		return errors.Join(errors.New("the worker has stopped"), closer())
	}
	return nil
}

// Borrow is Own for what may end sooner, and must then leave nothing behind. Close
// calls end before any closer, unless early has; end must bear being called twice.
// If the actor has stopped already, Borrow calls end at once and reports false.
func (o *Owner) Borrow(end func()) (early func(), open bool) {
	o.mu.Lock()
	if open = !o.closed; open {
		if o.loans == nil {
			o.loans = map[*func()]struct{}{}
		}
		o.loans[&end] = struct{}{}
	}
	o.mu.Unlock()
	if !open {
		end()
	}
	return func() {
		end()
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.loans, &end)
	}, open
}

// Close calls every closer, the latest first. It may be called again.
func (o *Owner) Close() (err error) {
	o.mu.Lock()
	closers, loans := o.closers, o.loans
	o.closers, o.loans, o.closed = nil, nil, true
	o.mu.Unlock()
	for end := range loans {
		(*end)()
	}
	for _, closer := range closers {
		defer func() { err = errors.Join(err, closer()) }()
	}
	return nil
}
