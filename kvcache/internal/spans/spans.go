// Package spans finds the ranges of memory that tensors share, so that each is registered once.
package spans

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/muster/muster/transport"
)

// A Part says where a tensor lies in a list of spans.
type Part struct {
	Span   int
	Offset int64
}

// Address returns where memory starts.
func Address(m transport.Memory) int64 {
	if m.Device != nil {
		return int64(m.Device.Pointer)
	}
	return int64(uintptr(unsafe.Pointer(unsafe.SliceData(m.Host))))
}

// SameSpace reports whether both are host memory, or both are memory of one GPU.
func SameSpace(a, b transport.Memory) bool {
	if a.Device == nil || b.Device == nil {
		return a.Device == b.Device
	}
	return a.Device.GPU == b.Device.GPU
}

// Overlap reports whether two ranges have a byte in common.
func Overlap(a, b transport.Memory) bool {
	return SameSpace(a, b) && max(Address(a), Address(b)) < min(Address(a)+a.Size(), Address(b)+b.Size())
}

// Merge joins tensors of one space that are known to be of one allocation: those
// that overlap, and host slices that follow on within a capacity. Mere neighbours
// stay apart, since an IPC handle or a dma-buf cannot cover two allocations.
func Merge(tensors []transport.Memory) (spans []transport.Memory, parts []Part) {
	order := make([]int, len(tensors))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(Address(tensors[a]), Address(tensors[b])) })
	parts = make([]Part, len(tensors))
	for _, i := range order {
		tensor, last := tensors[i], len(spans)-1
		if last < 0 || !extend(&spans[last], tensor) {
			spans, last = append(spans, tensor), last+1
		}
		parts[i] = Part{last, Address(tensor) - Address(spans[last])}
	}
	return spans, parts
}

// extend takes in a tensor that starts no earlier than the span, if it can.
func extend(span *transport.Memory, tensor transport.Memory) bool {
	offset := Address(tensor) - Address(*span)
	size := max(span.Size(), offset+tensor.Size())
	switch {
	case offset <= span.Size() && size <= int64(cap(span.Host)):
		span.Host = span.Host[:size]
	case offset >= span.Size():
		return false
	case span.Device != nil:
		span.Device = &transport.DeviceMemory{GPU: span.Device.GPU, Pointer: span.Device.Pointer, Size: size}
	default:
		span.Host = unsafe.Slice(unsafe.SliceData(span.Host), size)
	}
	return true
}
