package cuda

import (
	"context"
	"sync"

	"github.com/muster/muster/internal/cuda/internal/driver"
	"github.com/muster/muster/transport"
)

// LegacyStream is CU_STREAM_LEGACY, which stands for a GPU's default stream in a
// [transport.After]. PyTorch works on that stream unless told otherwise, and calls it 0.
const LegacyStream uintptr = 1

// perThreadStream is CU_STREAM_PER_THREAD.
const perThreadStream uintptr = 2

// A Stream runs copies in the order of the calls that queued them, and does not
// wait for the default stream. It is safe for concurrent use.
type Stream struct {
	device *Device
	handle driver.Stream

	mu     sync.RWMutex // Keeps the handle alive during calls.
	closed bool
}

// NewStream returns a stream, which is the caller's to close.
func (d *Device) NewStream() (*Stream, error) {
	handle, err := d.context.NewStream()
	if err != nil {
		return nil, d.failed("create a stream", err)
	}
	return &Stream{device: d, handle: handle}, nil
}

// Handle returns the CUstream, which is valid until Close.
func (s *Stream) Handle() uintptr { return uintptr(s.handle) }

// After stands for the work that is on the stream when an operation is given it.
func (s *Stream) After() transport.After {
	return transport.After{GPU: s.device.ordinal, Stream: s.Handle()}
}

// Copy queues copies as [Device.Copy] does, but does not wait for them. The list
// may be reused at once; the memory must stay until they are done, also after an error.
func (s *Stream) Copy(copies []Copy) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	err := transport.ErrClosed
	if !s.closed {
		err = s.device.queue(s.handle, copies)
	}
	return s.device.failed("queue copies on a stream", err)
}

// Wait returns when the work queued so far is done, or ctx ends. The work goes on in either case.
func (s *Stream) Wait(ctx context.Context) error {
	event, err := s.mark()
	if err != nil {
		return err
	}
	defer event.Close()
	return event.Wait(ctx)
}

func (s *Stream) mark() (*Event, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closed {
		return nil, s.device.failed("wait for a stream", transport.ErrClosed)
	}
	return Mark(s.After())
}

// Close returns at once, and queued work still runs. It may be called again.
func (s *Stream) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.closed = true
		s.device.streams.discard(s.handle)
	}
}
