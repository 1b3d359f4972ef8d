// Package cuda moves bytes to, from and between GPUs, and waits for their work.
// It is what the back ends of package transport use for device memory. Package
// transport/cuda shows users the little of it that they need.
//
// The driver, libcuda.so.1, is loaded when first needed. Without it, without a
// GPU, or in a build without cgo, [Count] and [Open] return an error that matches
// [errors.ErrUnsupported].
//
// All work happens in each GPU's primary context, which PyTorch and the CUDA
// runtime also use, so their memory, streams and events serve here as they are.
// Any goroutine may call anything, and its thread's current context is left alone,
// unless it asks for [Device.LockThread].
//
// Nothing here waits for the default stream, or for any other, unless told to.
// Use [Mark] to wait for the kernels that produce or still use the memory.
//
// The driver may make [Device.Free], unpinning and [Mapping.Close] wait for all of
// a GPU's queued work, so keep them off paths that must not stall.
package cuda
