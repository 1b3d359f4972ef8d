package sglang

import (
	"fmt"
	"slices"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
)

// alignment is that of the device's own allocations, which NCCL's widest loads need.
const alignment = 256

// A bucket is the tensors of one request. Each rank of an instance has them all in memory at once.
type bucket []weights.Tensor

func padded(t weights.Tensor) int64 { return (sizeOf(t) + alignment - 1) / alignment * alignment }

// split keeps the tensors' order. SGLang takes only whole ones, so one that is over the limit goes alone.
func split(tensors []weights.Tensor, limit int64) (buckets []bucket) {
	start, filled := 0, int64(0)
	for i, t := range tensors {
		if i > start && filled+padded(t) > limit {
			buckets = append(buckets, tensors[start:i])
			start, filled = i, 0
		}
		filled += padded(t)
	}
	return append(buckets, tensors[start:])
}

func (b bucket) describe() fields {
	var (
		names, dtypes []string
		shapes        [][]int64
	)
	for _, t := range b {
		names = append(names, t.Name)
		dtypes = append(dtypes, torchNames[t.DType])
		shapes = append(shapes, append([]int64{}, t.Shape...)) // A scalar's is [], not null.
	}
	return fields{"names": names, "dtypes": dtypes, "shapes": shapes}
}

// A stage is the device memory through which host tensors go, one bucket at a time.
type stage struct {
	gpu    *cuda.Device
	memory transport.DeviceMemory
}

// fit makes room for the host tensors of any one of the buckets.
func (s *stage) fit(buckets []bucket) (err error) {
	var most int64
	for _, b := range buckets {
		var size int64
		for _, t := range b {
			if t.Device == nil {
				size += padded(t)
			}
		}
		most = max(most, size)
	}
	if most <= s.memory.Size {
		return nil
	}
	if err := s.free(); err != nil {
		return err
	}
	if s.memory, err = s.gpu.Alloc(most); err != nil {
		return fmt.Errorf("make room for a bucket of host tensors: %w", err)
	}
	return nil
}

// upload returns the bucket with all of its tensors on the device, until the next call.
func (s *stage) upload(b bucket) (bucket, error) {
	b = slices.Clone(b)
	next := s.memory.Pointer
	for i, t := range b {
		if len(t.Host) == 0 {
			continue
		}
		place := transport.DeviceMemory{GPU: s.memory.GPU, Pointer: next, Size: sizeOf(t)}
		if err := s.gpu.Upload(place, t.Host); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", t.Name, err)
		}
		b[i].Host, b[i].Device = nil, &place
		next += uintptr(padded(t))
	}
	return b, nil
}

func (s *stage) free() error {
	memory := s.memory
	if s.memory = (transport.DeviceMemory{}); memory.Size == 0 {
		return nil
	}
	return s.gpu.Free(memory)
}
