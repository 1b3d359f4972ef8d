package rdmabackend

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/rails"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

// registerGPU tries dma-buf, then peer memory, and then leaves the memory to be staged.
func (b *backend) registerGPU(r *registration, memory transport.DeviceMemory) error {
	if b.StageGPU {
		r.staged = "StageGPU is set"
		return nil
	}
	gpu, err := cuda.Open(memory.GPU)
	if err != nil {
		return err
	}
	access, flush := b.access(), b.needsFlush(gpu)
	if flush {
		// The flush relies on the order of the bus, so nothing is left to chance there.
		access &^= verbs.RelaxedOrdering
	}
	r.Address = uint64(memory.Pointer)

	fd, offset, noDMABuf := gpu.DMABuf(memory)
	if noDMABuf == nil {
		noDMABuf = r.pin(b.nics, func(p pinner) (*verbs.MR, error) { return p.RegisterDMABuf(fd, offset, memory.Size, r.Address, access) })
		syscall.Close(fd)
	}
	if noDMABuf != nil {
		err := r.pin(b.nics, func(p pinner) (*verbs.MR, error) { return p.Register(memory.Pointer, memory.Size, r.Address, access) })
		if err != nil {
			r.staged = fmt.Sprintf("no NIC reaches GPU memory by dma-buf (%v) or as peer memory (%v): "+
				"use NVIDIA's open kernel module on Linux 5.12 or later, or load nvidia-peermem", noDMABuf, explainMemlock(err))
			return nil
		}
	}
	if err := gpu.SyncMemops(memory); err != nil && !errors.Is(err, errors.ErrUnsupported) {
		r.Close()
		return err
	}
	if flush {
		r.Flush = &rails.Flush{GPU: memory.GPU, Keys: r.remoteKeys()}
	}
	return nil
}

// needsFlush reports a GPU from before Hopper, whose kernels may miss data that a completion has announced.
func (s *settings) needsFlush(gpu interface{ ComputeCapability() (major, minor int) }) bool {
	major := s.major
	if major == 0 {
		major, _ = gpu.ComputeCapability()
	}
	return s.Flush || major < 9
}
