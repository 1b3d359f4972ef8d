package transport

import "fmt"

// Memory is a range of host memory or of device memory. Set one field.
type Memory struct {
	Host   []byte
	Device *DeviceMemory
}

// Size returns the length of the range in bytes.
func (m Memory) Size() int64 {
	if m.Device != nil {
		return m.Device.Size
	}
	return int64(len(m.Host))
}

// Slice returns size bytes of the range, from an offset. It panics if they reach outside it.
func (m Memory) Slice(offset, size int64) Memory {
	if offset < 0 || size < 0 || offset > m.Size()-size {
		panic(fmt.Sprintf("transport: %d bytes at offset %d are outside memory of %d bytes", size, offset, m.Size()))
	}
	if m.Device == nil {
		return Memory{Host: m.Host[offset:][:size:size]}
	}
	return Memory{Device: &DeviceMemory{GPU: m.Device.GPU, Pointer: m.Device.Pointer + uintptr(offset), Size: size}}
}

// DeviceMemory is a range of a GPU's memory. Simulated GPUs use host memory instead.
type DeviceMemory struct {
	// GPU is the CUDA index, in this process, of the GPU that has the memory.
	GPU     int
	Pointer uintptr
	Size    int64
}

// After is the device work that an operation must wait for before it touches
// memory. The zero value waits for nothing, which suits host memory.
type After struct {
	// GPU is the CUDA index of the GPU whose primary context has the event or stream.
	GPU int
	// Event is a CUevent that has been recorded, or 0.
	Event uintptr
	// Stream is a CUstream, or 0. It stands for the work queued on it so far.
	// The default stream is CU_STREAM_LEGACY.
	Stream uintptr
}

// IsZero reports whether there is nothing to wait for.
func (a After) IsZero() bool { return a.Event == 0 && a.Stream == 0 }

// A Region names one registration of memory, and may be passed to peers. It is
// also its generation: registering the same memory again gives another Region,
// and the old one is refused from then on. The zero value names nothing.
type Region uint64

// A Piece is one run of bytes that a read copies from a peer's region into a local one.
type Piece struct {
	Local        Region
	LocalOffset  int64
	Remote       Region
	RemoteOffset int64
	Length       int64
}
