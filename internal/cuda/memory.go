package cuda

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/muster/muster/internal/cuda/internal/driver"
	"github.com/muster/muster/transport"
)

// Alloc returns size bytes of zeros on the GPU. They are the caller's to free.
func (d *Device) Alloc(size int64) (transport.DeviceMemory, error) {
	if size == 0 {
		return transport.DeviceMemory{GPU: d.ordinal}, nil
	}
	base, err := d.allocZeroed(size)
	if err != nil {
		return transport.DeviceMemory{}, d.failed(fmt.Sprintf("allocate %d bytes", size), err)
	}
	return transport.DeviceMemory{GPU: d.ordinal, Pointer: base, Size: size}, nil
}

func (d *Device) allocZeroed(size int64) (uintptr, error) {
	if size < 0 {
		return 0, transport.ErrOutOfRange
	}
	base, err := d.context.Alloc(size)
	if err != nil {
		return 0, err
	}
	if err := d.complete(func(s driver.Stream) error { return d.context.Zero(s, base, size) }); err != nil {
		_ = d.context.Free(base)
		return 0, err
	}
	return base, nil
}

// Free gives back what [Device.Alloc] returned. No queued work may still use it.
func (d *Device) Free(m transport.DeviceMemory) error {
	if m.Pointer == 0 && m.Size == 0 {
		return nil
	}
	err := d.check(m)
	if err == nil {
		err = d.context.Free(m.Pointer)
	}
	return d.failed("free memory", err)
}

// Check says why a range is not this GPU's memory throughout, if it is not. The
// range may span mappings from cuMemCreate, as PyTorch's expandable segments do.
func (d *Device) Check(m transport.DeviceMemory) error { return d.failed("check memory", d.check(m)) }

func (d *Device) check(m transport.DeviceMemory) error { return d.walk(m, func(driver.Place) {}) }

// walk checks a range, and visits the allocation or each of the mappings that it lies in.
func (d *Device) walk(m transport.DeviceMemory, visit func(driver.Place)) error {
	end := m.Pointer + uintptr(m.Size)
	switch {
	case m.GPU != d.ordinal:
		return fmt.Errorf("the range at %#x is labelled as memory of GPU %d", m.Pointer, m.GPU)
	case m.Size < 0 || end < m.Pointer:
		return fmt.Errorf("%d bytes at %#x: %w", m.Size, m.Pointer, transport.ErrOutOfRange)
	}
	for at := m.Pointer; at < end; {
		place, err := d.context.Locate(at)
		first, next := at == m.Pointer, place.Base+uintptr(place.Size)
		switch {
		case err != nil:
			return err
		case first && !place.OnDevice:
			return fmt.Errorf("%#x is not device memory: it is the host's, or has been freed", at)
		case first && place.GPU != d.ordinal:
			return fmt.Errorf("%#x is memory of GPU %d; set its GPU to that", at, place.GPU)
		case first && place.Exportable && next < end:
			// Such memory is from cuMemAlloc, and no copy may run on into its neighbour.
			return overrun(m, next)
		case !first && (!place.OnDevice || place.GPU != d.ordinal || place.Exportable):
			return overrun(m, at)
		}
		visit(place)
		at = next
	}
	return nil
}

func overrun(m transport.DeviceMemory, end uintptr) error {
	return fmt.Errorf("the allocation at %#x ends after %d of %d bytes: %w", m.Pointer, end-m.Pointer, m.Size, transport.ErrOutOfRange)
}

// Pin lets every GPU copy to and from host memory at full speed, and in the
// background. The memory must lie outside the Go heap, as a [transport.Buffer]
// does, and must not overlap other pinned memory. Call unpin once no copy uses
// it, and before it is freed; unpin may be called again.
func (d *Device) Pin(host []byte) (unpin func(), err error) {
	if len(host) == 0 {
		return func() {}, nil
	}
	start := Address(host)
	if err := d.context.Pin(start, int64(len(host))); err != nil {
		return nil, d.failed(fmt.Sprintf("pin %d bytes of host memory", len(host)), err)
	}
	return sync.OnceFunc(func() {
		_ = d.context.Unpin(start) // Fails only in a broken context, which copies nothing more.
	}), nil
}

// Address returns where host memory starts, for a [Copy].
func Address(host []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(host))) }
