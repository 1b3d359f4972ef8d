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

// Close calls every closer, the latest first. It may be called again.
func (o *Owner) Close() (err error) {
	o.mu.Lock()
	closers := o.closers
	o.closers, o.closed = nil, true
	o.mu.Unlock()
	for _, closer := range closers {
		defer func() { err = errors.Join(err, closer()) }()
	}
	return nil
}
