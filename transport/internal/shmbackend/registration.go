package shmbackend

import (
	"math/rand/v2"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/core"
	"github.com/muster/muster/transport/internal/memfile"
)

// A registration is local memory, and how peers find it.
type registration struct {
	transport.Memory
	descriptor []byte

	// For device memory only.
	gpu   *cuda.Device
	token uint64
	// A peer in this process copies from the memory itself, under the read lock.
	mu     sync.RWMutex
	closed bool
}

// onGPUs holds this process's registrations of device memory, by their tokens.
var onGPUs sync.Map

func (*backend) Register(memory transport.Memory, writable bool) (_ core.Registration, err error) {
	r, region := &registration{Memory: memory}, describeHost(memory.Host)
	region.Writable = writable
	if memory.Device != nil {
		if r.gpu, err = cuda.Open(memory.Device.GPU); err != nil {
			return nil, err
		}
		r.token = rand.Uint64()
		region = &datapb.ShmRegion{Size: memory.Size(), Device: &datapb.ShmDevice{Token: r.token}}
		if handle, err := r.gpu.Export(*memory.Device); err != nil {
			region.Device.Failure = err.Error()
		} else {
			region.Device.Handle, _ = handle.MarshalBinary() // It never fails.
		}
	}
	if r.descriptor, err = proto.Marshal(region); err != nil {
		return nil, err
	}
	if r.gpu != nil {
		onGPUs.Store(r.token, r)
	}
	return r, nil
}

func describeHost(memory []byte) *datapb.ShmRegion {
	region := &datapb.ShmRegion{Size: int64(len(memory)), Address: uint64(cuda.Address(memory))}
	if place, shared := memfile.Find(memory); shared {
		region.File = &datapb.ShmFile{Descriptor_: int32(place.Descriptor), Inode: place.Inode, Offset: place.Offset}
	}
	return region
}

func (r *registration) Descriptor() []byte { return r.descriptor }

func (r *registration) Close() {
	onGPUs.Delete(r.token)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
}
