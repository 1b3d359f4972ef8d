package weights

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights/internal/box"
)

// alignment suits the widest vector loads, and the kernels that expect what cudaMalloc gives.
const alignment = 256

// A holding is one copy of a process's shards, registered with its endpoint.
type holding struct {
	endpoint transport.Endpoint
	tensors  []Tensor // In order of name. A staging copy has none.
	parts    []part   // In the order of sortParts.
	banks    []*bank
}

// hold returns a holding over the memory of checked tensors.
func hold(endpoint transport.Endpoint, tensors []Tensor) (*holding, error) {
	h := &holding{endpoint: endpoint, tensors: tensors}
	for _, t := range tensors {
		b, err := borrow(t.Memory())
		if err != nil {
			return nil, fmt.Errorf("tensor %q: %w", t.Name, err)
		}
		parts, err := partsOf(t, b, 0)
		if err != nil {
			return nil, err
		}
		h.parts, h.banks = append(h.parts, parts...), append(h.banks, b)
	}
	return h.open()
}

// makeRoom returns a holding of checked tensors in one new allocation, and gives them that memory.
func makeRoom(endpoint transport.Endpoint, gpu *cuda.Device, tensors []Tensor) (*holding, error) {
	h := &holding{endpoint: endpoint, tensors: tensors, banks: []*bank{{}}}
	offsets, sizes := make([]int64, len(tensors)), make([]int64, len(tensors))
	var end int64
	for i, t := range tensors {
		sizes[i], _ = t.DType.Size(t.Shape...)
		if sizes[i] > math.MaxInt64-alignment-end {
			return nil, fmt.Errorf("tensor %q: the total size overflows", t.Name)
		}
		parts, err := partsOf(t, h.banks[0], end)
		if err != nil {
			return nil, err
		}
		h.parts, offsets[i], end = append(h.parts, parts...), end, end+padded(sizes[i])
	}
	b, err := allocate(endpoint, gpu, end)
	if err != nil {
		return nil, err
	}
	*h.banks[0] = *b
	for i := range tensors {
		memory := b.Slice(offsets[i], sizes[i])
		tensors[i].Host, tensors[i].Device = memory.Host, memory.Device
	}
	return h.open()
}

func padded(size int64) int64 { return (size + alignment - 1) &^ (alignment - 1) }

// twin returns room for the same parts, each of them dense, and on the same GPU.
func (h *holding) twin() (*holding, error) {
	twin := &holding{endpoint: h.endpoint, parts: slices.Clone(h.parts)}
	banks, ends := map[*cuda.Device]*bank{}, map[*cuda.Device]int64{}
	for i, p := range h.parts {
		if banks[p.gpu] == nil {
			banks[p.gpu] = &bank{}
			twin.banks = append(twin.banks, banks[p.gpu])
		}
		twin.parts[i].place = place{banks[p.gpu], box.Dense(p.box, ends[p.gpu])}
		ends[p.gpu] += padded(p.box.Bytes())
	}
	for gpu, end := range ends {
		b, err := allocate(h.endpoint, gpu, end)
		if err != nil {
			twin.close()
			return nil, fmt.Errorf("make room for a second copy, which InPlace does without: %w", err)
		}
		*banks[gpu] = *b
	}
	return twin.open()
}

// open completes a holding, or closes it.
func (h *holding) open() (*holding, error) {
	err := sortParts(h.parts)
	for i := 0; i < len(h.banks) && err == nil; i++ {
		b := h.banks[i]
		if b.region, err = h.endpoint.Register(b.Memory); err != nil && !b.owned { // Each borrowed bank is one tensor.
			err = fmt.Errorf("tensor %q: %w", h.tensors[i].Name, err)
		}
	}
	if err != nil {
		h.close()
		return nil, err
	}
	return h, nil
}

// close may be called again, and on nil.
func (h *holding) close() {
	if h == nil {
		return
	}
	for _, b := range h.banks {
		if b.region != 0 {
			h.endpoint.Deregister(b.region)
		}
		b.free()
	}
}

// discard gives back the pages of host memory that is owned, but keeps its addresses valid.
func (h *holding) discard() {
	for _, b := range h.banks {
		if b.owned && b.buffer != nil {
			b.buffer.Discard()
		}
	}
}

var errScattered = errors.New("the tensors are not all on one GPU, or all on the host")

// home returns the one GPU that has all the bytes, or nil if the host has.
func (h *holding) home() (*cuda.Device, error) {
	banks := slices.DeleteFunc(slices.Clone(h.banks), func(b *bank) bool { return b.Size() == 0 })
	if len(banks) == 0 {
		return nil, nil
	}
	if slices.ContainsFunc(banks, func(b *bank) bool { return b.gpu != banks[0].gpu }) {
		return nil, errScattered
	}
	return banks[0].gpu, nil
}

func (h *holding) onGPU() bool {
	return slices.ContainsFunc(h.banks, func(b *bank) bool { return b.gpu != nil })
}
