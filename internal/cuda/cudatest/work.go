package cudatest

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/cuda/internal/driver"
	"github.com/muster/muster/transport"
)

// Stream returns a new stream. At the end of the test its work is waited for, so
// make it after the memory that it uses.
func Stream(t testing.TB, d *cuda.Device) *cuda.Stream {
	t.Helper()
	s, err := d.NewStream()
	must(t, err)
	t.Cleanup(func() {
		_ = s.Wait(context.Background()) // The test may have closed it.
		s.Close()
	})
	return s
}

// gates are the words that held streams wait for. They stay pinned for good,
// since unpinning one would wait for the other held streams.
var gates struct {
	sync.Mutex
	unused []byte
}

func newGate(t testing.TB, d *cuda.Device) []byte {
	t.Helper()
	gates.Lock()
	defer gates.Unlock()
	if len(gates.unused) == 0 {
		buffer, err := transport.Alloc(64 << 10)
		must(t, err)
		_, err = d.Pin(buffer.Bytes())
		must(t, err)
		gates.unused = buffer.Bytes()
	}
	gate := gates.unused[:4]
	gates.unused = gates.unused[4:]
	return gate
}

// Hold keeps later work on the Stream of on from starting until release is called,
// or the test ends. Release may be called again, and from any goroutine.
//
// A GPU folds its streams onto CUDA_DEVICE_MAX_CONNECTIONS queues, 8 by default,
// and may hold up others in the same queue. Set that to 32 for such tests.
func Hold(t testing.TB, on transport.After) (release func()) {
	t.Helper()
	gate := newGate(t, Open(t, on.GPU))
	must(t, rig(t, on.GPU).Hold(driver.Stream(on.Stream), cuda.Address(gate)))
	release = func() { atomic.StoreUint32((*uint32)(unsafe.Pointer(&gate[0])), 1) }
	t.Cleanup(release)
	return release
}

// An Event is a CUevent of the application's own, which it may record many times.
type Event struct {
	t       testing.TB
	ordinal int
	context driver.Context
	handle  driver.Event
}

// NewEvent returns an event that has not been recorded.
func NewEvent(t testing.TB, d *cuda.Device) *Event {
	t.Helper()
	e := &Event{t: t, ordinal: d.Ordinal(), context: rig(t, d.Ordinal())}
	var err error
	e.handle, err = e.context.NewEvent()
	must(t, err)
	t.Cleanup(e.Destroy)
	return e
}

// Record has the event stand for the work that is on the Stream of on now, and returns it as an After.
func (e *Event) Record(on transport.After) transport.After {
	e.t.Helper()
	must(e.t, e.context.Record(e.handle, driver.Stream(on.Stream)))
	return transport.After{GPU: e.ordinal, Event: uintptr(e.handle)}
}

// Destroy ends the event before the test does.
func (e *Event) Destroy() {
	e.t.Helper()
	if e.handle != 0 {
		must(e.t, e.context.DestroyEvent(e.handle))
		e.handle = 0
	}
}
