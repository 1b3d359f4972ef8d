package cuda

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/muster/muster/internal/cuda/internal/driver"
	"github.com/muster/muster/transport"
)

// The driver has no wait that can be cancelled, so Wait polls. It pauses for an
// eighth of the time that has passed, which bounds both the delay and the cost.
const (
	eagerPolling = 20 * time.Microsecond
	longestPause = time.Millisecond
)

// An Event stands for fixed device work. It is safe for concurrent use. A nil
// Event stands for no work, and its methods may be called.
type Event struct {
	device *Device
	handle driver.Event
	// relay is a stream that does nothing but wait for the caller's event, or 0.
	// An event cannot be copied in any other way.
	relay driver.Stream

	mu     sync.RWMutex // Keeps the handles alive during calls.
	closed bool
}

// Await returns when the work that after stands for is done, or with the cause of ctx when that ends first.
func Await(ctx context.Context, after transport.After) error {
	work, err := Mark(after)
	if err != nil {
		return err
	}
	defer work.Close()
	return work.Wait(ctx)
}

// Mark captures the work that after stands for at this moment, without waiting
// for it. The caller may then queue more on its stream, and record its event
// again or destroy it. The Event is the caller's to close. It is nil for a zero after.
func Mark(after transport.After) (*Event, error) {
	if after.IsZero() {
		return nil, nil
	}
	d, err := Open(after.GPU)
	if err != nil {
		return nil, err
	}
	const action = "mark the work to wait for"
	if after.Stream == perThreadStream {
		return nil, d.failed(action, errors.New("CU_STREAM_PER_THREAD is another stream on each thread; record an event on it, and pass that"))
	}
	e := &Event{device: d}
	if e.handle, err = d.events.get(); err != nil {
		return nil, d.failed(action, err)
	}
	if err := e.capture(driver.Stream(after.Stream), driver.Event(after.Event)); err != nil {
		e.release(false)
		return nil, d.failed(action, err)
	}
	return e, nil
}

func (e *Event) capture(stream driver.Stream, event driver.Event) (err error) {
	c := e.device.context
	if stream != 0 {
		if err := c.Record(e.handle, stream); err != nil || event == 0 {
			return err
		}
	}
	if e.relay, err = e.device.streams.get(); err != nil {
		return err
	}
	if stream != 0 {
		if err := c.Await(e.relay, e.handle); err != nil {
			return err
		}
	}
	if err := c.Await(e.relay, event); err != nil {
		return err
	}
	return c.Record(e.handle, e.relay)
}

// Wait returns when the work is done, or with the cause of ctx when that ends first.
func (e *Event) Wait(ctx context.Context) error {
	if e == nil {
		return nil
	}
	var timer *time.Timer
	for start := time.Now(); ; {
		done, err := e.poll()
		if err == nil && !done {
			err = context.Cause(ctx)
		}
		if done || err != nil {
			return e.device.failed("wait for queued work", err)
		}
		waited := time.Since(start)
		if waited < eagerPolling {
			runtime.Gosched()
			continue
		}
		if pause := min(waited/8, longestPause); timer == nil {
			timer = time.NewTimer(pause)
		} else {
			timer.Reset(pause)
		}
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
}

func (e *Event) poll() (done bool, err error) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if e.closed {
		return false, transport.ErrClosed
	}
	return e.device.context.Done(e.handle)
}

// After stands for the same work, until Close.
func (e *Event) After() transport.After {
	if e == nil {
		return transport.After{}
	}
	return transport.After{GPU: e.device.ordinal, Event: uintptr(e.handle)}
}

// Close returns at once, and ends any Wait with [transport.ErrClosed]. It may be called again.
func (e *Event) Close() {
	if e == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.closed {
		e.closed = true
		done, _ := e.device.context.Done(e.handle)
		e.release(done)
	}
}

func (e *Event) release(done bool) {
	e.device.events.put(e.handle)
	switch {
	case e.relay == 0:
	case done:
		e.device.streams.put(e.relay)
	default:
		e.device.streams.discard(e.relay)
	}
}
