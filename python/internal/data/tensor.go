package data

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/muster/muster/python/internal/bridge"
	"github.com/muster/muster/transport"
)

// A tensor is a View of muster/_tensor.py. Python keeps its memory alive.
type tensor struct {
	Name    string          `json:"name"`
	Address uintptr         `json:"address"`
	Size    int64           `json:"size"`
	DType   transport.DType `json:"dtype"`
	Shape   []int64         `json:"shape"`
	// Device is a CUDA index, or nil for the host.
	Device *int `json:"device"`
	// Unproven marks host memory that is to be written, and that Python cannot tell from read-only memory.
	Unproven bool `json:"unproven"`
}

// memory refuses what would crash the process when it is written.
func (t tensor) memory() (transport.Memory, error) {
	switch {
	case t.Device != nil:
		return transport.Memory{Device: &transport.DeviceMemory{GPU: *t.Device, Pointer: t.Address, Size: t.Size}}, nil
	case t.Size == 0: // It may have no address.
		return transport.Memory{Host: []byte{}}, nil
	}
	host := unsafe.Slice((*byte)(unsafe.Add(nil, t.Address)), t.Size)
	if t.Unproven && readOnly(host) {
		return transport.Memory{}, &bridge.Error{Err: t.failed(errReadOnly), Kind: bridge.Invalid, Code: "tensor"}
	}
	return transport.Memory{Host: host}, nil
}

func (t tensor) failed(err error) error { return fmt.Errorf("tensor %q: %w", t.Name, err) }

var errReadOnly = errors.New("its memory is read-only, and would be written to; use clone()")

// memories returns the memory of each tensor.
func memories(tensors []tensor) (all []transport.Memory, err error) {
	all = make([]transport.Memory, len(tensors))
	for i, t := range tensors {
		if all[i], err = t.memory(); err != nil {
			return nil, err
		}
	}
	return all, nil
}
