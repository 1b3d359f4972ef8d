package bridge

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

// ErrClosed reports a handle that has been closed or dropped.
var ErrClosed = errors.New("it has been closed")

// A Handle stands for a Go value in Python. None is zero, and none is used twice.
type Handle uint64

var (
	// handles holds a kept for each Handle.
	handles    sync.Map
	lastHandle atomic.Uint64
)

type kept struct {
	value any
	// close runs once, and makes later callers wait for that.
	close func() error
}

func init() {
	Define("handle.close", func(_ *Call, args struct{ Handle Handle }) (any, error) { return nil, args.Handle.Close() })
}

// Keep returns a handle to value. closer may be nil. It is called when Python closes
// the handle, and also if this call fails, or if Python never takes its reply.
func (c *Call) Keep(value any, closer func() error) Handle {
	h := Keep(value, closer)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.made = append(c.made, h)
	return h
}

// Keep returns a handle that belongs to no call.
func Keep(value any, closer func() error) Handle {
	h, entry := Handle(lastHandle.Add(1)), kept{value: value}
	if closer != nil {
		entry.close = sync.OnceValue(closer)
	}
	handles.Store(h, entry)
	return h
}

// Close calls the handle's closer, and then drops it. It may be called again.
func (h Handle) Close() error {
	defer h.Drop()
	if entry, ok := handles.Load(h); ok && entry.(kept).close != nil {
		return entry.(kept).close()
	}
	return nil
}

// Drop ends the handle, and leaves its value as it is.
func (h Handle) Drop() { handles.Delete(h) }

// Lookup returns what a handle stands for.
func Lookup[T any](h Handle) (value T, err error) {
	entry, ok := handles.Load(h)
	if !ok {
		return value, ErrClosed
	}
	if value, ok = entry.(kept).value.(T); !ok {
		return value, fmt.Errorf("a %T was given where a %T is needed", entry.(kept).value, value)
	}
	return value, nil
}

// A Ref is a handle among an operation's arguments. None leaves Value zero.
type Ref[T any] struct{ Value T }

// UnmarshalJSON looks the handle up.
func (r *Ref[T]) UnmarshalJSON(text []byte) (err error) {
	var h Handle
	if err = json.Unmarshal(text, &h); err == nil && h != 0 {
		r.Value, err = Lookup[T](h)
	}
	return err
}
