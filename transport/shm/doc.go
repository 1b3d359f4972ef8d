// Package shm is the endpoint back end for workers on one machine. The reader
// copies each byte once, straight from its peer's memory:
//
//   - Host memory from [transport.Endpoint.Alloc] is mapped, and copied as its own is.
//   - Other host memory is read with process_vm_readv.
//   - Device memory is opened with CUDA IPC, and copied by the GPU.
//
// Where the last two are forbidden or impossible, and between a GPU and the host,
// bytes are staged through shared host memory, and the link's notes say why.
//
// It needs Linux, and peers that run as one user in one PID namespace. Linked
// peers trust each other: either could read all of the other's memory.
package shm
