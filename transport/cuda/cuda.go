// Package cuda holds and fills the memory of GPUs, for programs that have no framework to do so.
//
// The driver, libcuda.so.1, is loaded when first needed. Without it, without a GPU, or in a build
// without cgo, the error matches [errors.ErrUnsupported].
//
// All work happens in each GPU's primary context, which PyTorch and the CUDA runtime also use, so
// their memory, streams and events serve here as they are. Any goroutine may call anything.
//
// Nothing here waits for the default stream, or for any other, unless told to. Use [Await] to wait
// for the kernels that produce or still use the memory.
package cuda

import (
	"context"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
)

// LegacyStream is CU_STREAM_LEGACY, which stands for a GPU's default stream in a
// [transport.After]. PyTorch works on that stream unless told otherwise, and calls it 0.
const LegacyStream uintptr = 1

// Count returns how many GPUs this process sees. It is 0 only with an error.
func Count() (int, error) { return cuda.Count() }

// Alloc returns size bytes of zeros on the GPU with a CUDA index. They are the caller's to free.
func Alloc(gpu int, size int64) (transport.DeviceMemory, error) {
	d, err := cuda.Open(gpu)
	if err != nil {
		return transport.DeviceMemory{}, err
	}
	return d.Alloc(size)
}

// Free gives back what [Alloc] returned. No queued work may still use it. The driver may have it
// wait for all of the GPU's work, so keep it off paths that must not stall.
func Free(memory transport.DeviceMemory) error {
	d, err := cuda.Open(memory.GPU)
	if err != nil {
		return err
	}
	return d.Free(memory)
}

// Upload copies all of from to the start of to. When it returns, later kernels on any stream see the bytes.
func Upload(to transport.DeviceMemory, from []byte) error {
	d, err := cuda.Open(to.GPU)
	if err != nil {
		return err
	}
	return d.Upload(to, from)
}

// Download fills to from the start of from.
func Download(to []byte, from transport.DeviceMemory) error {
	d, err := cuda.Open(from.GPU)
	if err != nil {
		return err
	}
	return d.Download(to, from)
}

// Await returns when the work that after stands for is done, or with the cause of ctx when that ends first.
func Await(ctx context.Context, after transport.After) error { return cuda.Await(ctx, after) }
