// Package driver binds the CUDA driver API, which it loads at run time.
package driver

// Handles of the driver's.
type (
	// A Stream is a CUstream.
	Stream uintptr
	// An Event is a CUevent.
	Event uintptr
	// An IPCHandle is a CUipcMemHandle.
	IPCHandle [64]byte
)

// A Copy is laid out as the C code reads it.
type Copy struct {
	To, From uintptr
	Size     int64
}

// Facts describe a GPU.
type Facts struct {
	Name, BusID  string
	UUID         [16]byte
	Major, Minor int
	DMABuf       bool
}

// A Place is what lies at an address. The other fields count only if OnDevice is set.
type Place struct {
	OnDevice bool
	GPU      int
	// Base and Size are those of the allocation, or of one mapping of memory from cuMemCreate.
	Base uintptr
	Size int64
	// Exportable is whether the allocation has an IPC handle.
	Exportable bool
}

// A Context is a GPU's primary context. Any goroutine may call any method, and
// the CUDA state of its thread is left as it was.
type Context interface {
	Facts() Facts
	// Enter is the exception: it makes the context current on the calling thread, for good.
	Enter() error

	Alloc(size int64) (uintptr, error)
	Free(base uintptr) error
	Locate(address uintptr) (Place, error)
	Pin(host uintptr, size int64) error
	Unpin(host uintptr) error
	SyncMemops(address uintptr) error
	DMABuf(address uintptr, size int64) (fd int, err error)

	ExportIPC(base uintptr) (IPCHandle, error)
	OpenIPC(IPCHandle) (base uintptr, err error)
	CloseIPC(base uintptr) error

	// NewStream returns a stream that does not wait for the default stream.
	NewStream() (Stream, error)
	DestroyStream(Stream) error
	// Await has later work on the stream wait for what the event stands for now.
	Await(Stream, Event) error
	// Zero and Queue only queue their work. After an error, part of it may be queued.
	Zero(s Stream, address uintptr, size int64) error
	Queue(Stream, []Copy) error
	// Drain sleeps until the stream's work is done. It records over the event.
	Drain(Stream, Event) error

	NewEvent() (Event, error)
	DestroyEvent(Event) error
	Record(Event, Stream) error
	Done(Event) (bool, error)

	Rigging
}

// Rigging is what tests need to stand in for a framework that shares the context.
type Rigging interface {
	// Hold has later work on the stream wait until the pinned 32-bit word at flag is 1.
	Hold(s Stream, flag uintptr) error
	// Granule is the unit of the sizes and addresses below.
	Granule() (int64, error)
	Reserve(size int64) (uintptr, error)
	Unreserve(base uintptr, size int64) error
	// Map backs reserved addresses with new memory from cuMemCreate.
	Map(address uintptr, size int64) error
	Unmap(address uintptr, size int64) error
}
