package weights

import (
	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
)

// A bank is one range of memory: a caller's tensor, or an allocation that holds many.
type bank struct {
	transport.Memory
	gpu    *cuda.Device      // Nil on the host.
	region transport.Region  // Zero while it is not registered.
	owned  bool              // It is not the caller's.
	buffer *transport.Buffer // Behind host memory that is owned.
}

// borrow returns a bank over a caller's memory.
func borrow(memory transport.Memory) (b *bank, err error) {
	b = &bank{Memory: memory}
	if memory.Size() == 0 {
		b.Memory = transport.Memory{} // An empty tensor's pointer may be anything.
	} else if memory.Device != nil {
		if b.gpu, err = cuda.Open(memory.Device.GPU); err == nil {
			err = b.gpu.Check(*memory.Device)
		}
	}
	return b, err
}

// allocate returns a bank of zeros on a GPU, or if that is nil in the host memory that an endpoint moves fastest.
func allocate(endpoint transport.Endpoint, gpu *cuda.Device, size int64) (*bank, error) {
	if gpu != nil && size > 0 {
		memory, err := gpu.Alloc(size)
		return &bank{Memory: transport.Memory{Device: &memory}, gpu: gpu, owned: true}, err
	}
	buffer, err := endpoint.Alloc(size)
	if err != nil {
		return nil, err
	}
	return &bank{Memory: transport.Memory{Host: buffer.Bytes()}, owned: true, buffer: buffer}, nil
}

// free gives back memory that is owned, and no longer registered. It may be called again.
func (b *bank) free() {
	switch {
	case !b.owned:
	case b.gpu != nil:
		_ = b.gpu.Free(*b.Device) // It fails only on a GPU that nothing can use any more.
	default:
		b.buffer.Free()
	}
	b.owned = false
}

// address returns where an offset is, for a [cuda.Copy].
func (b *bank) address(offset int64) uintptr {
	if b.gpu != nil {
		return b.Device.Pointer + uintptr(offset)
	}
	return cuda.Address(b.Host) + uintptr(offset)
}
