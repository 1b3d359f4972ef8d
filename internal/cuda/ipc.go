package cuda

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/muster/muster/internal/cuda/internal/driver"
	"github.com/muster/muster/transport"
)

// A Handle lets another process on this machine map a range of device memory. It
// is plain data, and comparable. It opens the whole allocation around the range, for
// reading and writing, so give it only to a process that is trusted with that.
type Handle struct {
	allocation   driver.IPCHandle
	offset, size int64
}

const handleSize = len(driver.IPCHandle{}) + 16

// MarshalBinary never fails.
func (h Handle) MarshalBinary() ([]byte, error) {
	data := append(make([]byte, 0, handleSize), h.allocation[:]...)
	data = binary.LittleEndian.AppendUint64(data, uint64(h.offset))
	return binary.LittleEndian.AppendUint64(data, uint64(h.size)), nil
}

// UnmarshalBinary reads what MarshalBinary wrote.
func (h *Handle) UnmarshalBinary(data []byte) error {
	if len(data) != handleSize {
		return fmt.Errorf("a CUDA IPC handle has %d bytes, not %d", handleSize, len(data))
	}
	numbers := data[copy(h.allocation[:], data):]
	h.offset, h.size = int64(binary.LittleEndian.Uint64(numbers)), int64(binary.LittleEndian.Uint64(numbers[8:]))
	return nil
}

// Export returns the handle of a range. Only memory from cuMemAlloc has one; for
// any other the error matches [errors.ErrUnsupported]. CUDA leaves it undefined
// what another process finds in its mapping once the memory is freed.
func (d *Device) Export(m transport.DeviceMemory) (Handle, error) {
	const action = "export memory"
	var place driver.Place
	if err := d.walk(m, func(p driver.Place) { place = p }); err != nil || m.Size == 0 {
		return Handle{}, d.failed(action, err)
	}
	if !place.Exportable {
		return Handle{}, d.failed(action, fmt.Errorf(
			"%#x has no IPC handle, as it is not from cuMemAlloc; in PyTorch, turn off expandable_segments and cudaMallocAsync: %w", m.Pointer, errors.ErrUnsupported))
	}
	allocation, err := d.context.ExportIPC(place.Base)
	if err != nil {
		return Handle{}, d.failed(action, err)
	}
	return Handle{allocation, int64(m.Pointer - place.Base), m.Size}, nil
}

// A Mapping is another process's device memory, within reach of one GPU's copies.
type Mapping struct {
	memory transport.DeviceMemory
	close  func()
}

// Memory returns the range, which is valid until Close. Its GPU is that of
// the GPU that imported it, wherever the bytes are.
func (m *Mapping) Memory() transport.DeviceMemory { return m.memory }

// Close ends the mapping, which no queued copy may still use. It may be called again.
func (m *Mapping) Close() { m.close() }

// imports are the allocations that a GPU has mapped. Opening one is slow, and a
// framework's many tensors share a few.
type imports struct {
	mu   sync.Mutex
	open map[driver.IPCHandle]*imported
}

type imported struct {
	base  uintptr
	size  int64
	users int
}

// Import maps a range that another process exported, from this GPU or from one
// that it can reach. A process cannot import its own handles.
func (d *Device) Import(h Handle) (*Mapping, error) {
	const action = "import another process's memory"
	if h == (Handle{}) {
		return &Mapping{transport.DeviceMemory{GPU: d.ordinal}, func() {}}, nil
	}
	whole, err := d.imports.acquire(d.context, h.allocation)
	if err != nil {
		return nil, d.failed(action, err)
	}
	release := sync.OnceFunc(func() { d.imports.release(d.context, h.allocation) })
	if h.offset < 0 || h.size < 0 || h.offset > whole.size-h.size {
		release()
		return nil, d.failed(action, fmt.Errorf("%d bytes at offset %d of an allocation of %d: %w", h.size, h.offset, whole.size, transport.ErrOutOfRange))
	}
	return &Mapping{transport.DeviceMemory{GPU: d.ordinal, Pointer: whole.base + uintptr(h.offset), Size: h.size}, release}, nil
}

func (i *imports) acquire(c driver.Context, allocation driver.IPCHandle) (*imported, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if whole := i.open[allocation]; whole != nil {
		whole.users++
		return whole, nil
	}
	base, err := c.OpenIPC(allocation)
	if err != nil {
		return nil, fmt.Errorf("%w; the exporter must be another process that still holds it, on a GPU that this one can reach, and containers must share their IPC and PID namespaces", err)
	}
	place, err := c.Locate(base)
	if err != nil {
		_ = c.CloseIPC(base)
		return nil, err
	}
	if i.open == nil {
		i.open = map[driver.IPCHandle]*imported{}
	}
	whole := &imported{base: base, size: place.Size - int64(base-place.Base), users: 1}
	i.open[allocation] = whole
	return whole, nil
}

func (i *imports) release(c driver.Context, allocation driver.IPCHandle) {
	i.mu.Lock()
	whole := i.open[allocation]
	whole.users--
	last := whole.users == 0
	if last {
		delete(i.open, allocation)
	}
	i.mu.Unlock()
	// Closing may wait for the GPU, so it holds no lock. The driver counts an import that slips in between.
	if last {
		_ = c.CloseIPC(whole.base) // Fails only in a broken context.
	}
}
