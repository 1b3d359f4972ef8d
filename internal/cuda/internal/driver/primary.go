//go:build linux && cgo

package driver

// #cgo LDFLAGS: -ldl
// #include "calls.h"
import "C"

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"
)

var start = sync.OnceValues(func() (int, error) {
	var why [512]C.char
	if C.mu_load(&why[0], C.size_t(len(why))); why[0] != 0 {
		return 0, fmt.Errorf("load the CUDA driver: %s; install NVIDIA driver 470 or later, or give this container a GPU: %w",
			C.GoString(&why[0]), errors.ErrUnsupported)
	}
	count, err := value[int](C.mu_count())
	if err == nil && count == 0 {
		err = result(C.MU_CUDA_ERROR_NO_DEVICE)
	}
	if err != nil {
		return 0, fmt.Errorf("start the CUDA driver: %w: %w", err, errors.ErrUnsupported)
	}
	return count, nil
})

// Count loads the driver if need be, and returns how many GPUs it shows. None is an error.
func Count() (int, error) { return start() }

// HasDMABuf is [Facts.DMABuf], without the cost of a context. [Count] must have succeeded.
func HasDMABuf(ordinal int) bool { return C.mu_has_dma_buf(C.int(ordinal)) != 0 }

// Open retains a GPU's primary context for good. [Count] must have succeeded.
func Open(ordinal int) (Context, error) {
	d := C.mu_open(C.int(ordinal))
	if err := check(d.result); err != nil {
		return nil, err
	}
	return &primary{c: d.context, ordinal: C.int(ordinal), maxPitch: C.size_t(d.max_pitch), facts: Facts{
		Name:   C.GoString(&d.name[0]),
		BusID:  C.GoString(&d.bus[0]),
		UUID:   *(*[16]byte)(unsafe.Pointer(&d.uuid)),
		Major:  int(d.major),
		Minor:  int(d.minor),
		DMABuf: d.dma_buf != 0,
	}}, nil
}

func value[T ~int | ~int64 | ~uintptr](v C.mu_value) (T, error) { return T(v.value), check(v.result) }

type primary struct {
	c        C.mu_context
	ordinal  C.int
	maxPitch C.size_t
	facts    Facts
}

func (p *primary) Facts() Facts { return p.facts }

func (p *primary) Enter() error { return check(C.mu_enter(p.c)) }

func (p *primary) Alloc(size int64) (uintptr, error) {
	return value[uintptr](C.mu_alloc(p.c, C.size_t(size)))
}

func (p *primary) Free(base uintptr) error { return check(C.mu_free(p.c, C.mu_address(base))) }

func (p *primary) Locate(address uintptr) (Place, error) {
	at := C.mu_locate(p.c, C.mu_address(address))
	return Place{
		OnDevice: at.on_device != 0, GPU: int(at.ordinal),
		Base: uintptr(at.base), Size: int64(at.size), Exportable: at.exportable != 0,
	}, check(at.result)
}

func (p *primary) Pin(host uintptr, size int64) error {
	return check(C.mu_pin(p.c, C.uintptr_t(host), C.size_t(size)))
}

func (p *primary) Unpin(host uintptr) error { return check(C.mu_unpin(p.c, C.uintptr_t(host))) }

func (p *primary) SyncMemops(address uintptr) error {
	return check(C.mu_sync_memops(p.c, C.mu_address(address)))
}

func (p *primary) DMABuf(address uintptr, size int64) (int, error) {
	return value[int](C.mu_dma_buf(p.c, C.mu_address(address), C.size_t(size)))
}

func (p *primary) ExportIPC(base uintptr) (IPCHandle, error) {
	var h IPCHandle
	err := check(C.mu_ipc_export(p.c, C.mu_address(base), (*C.mu_ipc_handle)(unsafe.Pointer(&h))))
	return h, err
}

func (p *primary) OpenIPC(h IPCHandle) (uintptr, error) {
	return value[uintptr](C.mu_ipc_open(p.c, (*C.mu_ipc_handle)(unsafe.Pointer(&h))))
}

func (p *primary) CloseIPC(base uintptr) error { return check(C.mu_ipc_close(p.c, C.mu_address(base))) }

func (p *primary) NewStream() (Stream, error) { return value[Stream](C.mu_stream_create(p.c)) }

func (p *primary) DestroyStream(s Stream) error {
	return check(C.mu_stream_destroy(p.c, C.mu_stream(s)))
}

func (p *primary) Await(s Stream, e Event) error {
	return check(C.mu_stream_await(p.c, C.mu_stream(s), C.mu_event(e)))
}

func (p *primary) Zero(s Stream, address uintptr, size int64) error {
	return check(C.mu_zero(p.c, C.mu_stream(s), C.mu_address(address), C.size_t(size)))
}

func (p *primary) Queue(s Stream, copies []Copy) error {
	list := (*C.mu_copy)(unsafe.Pointer(unsafe.SliceData(copies)))
	return check(C.mu_queue(p.c, C.mu_stream(s), list, C.size_t(len(copies)), p.maxPitch))
}

func (p *primary) Drain(s Stream, e Event) error {
	return check(C.mu_drain(p.c, C.mu_stream(s), C.mu_event(e)))
}

func (p *primary) NewEvent() (Event, error) { return value[Event](C.mu_event_create(p.c)) }

func (p *primary) DestroyEvent(e Event) error { return check(C.mu_event_destroy(p.c, C.mu_event(e))) }

func (p *primary) Record(e Event, s Stream) error {
	return check(C.mu_event_record(p.c, C.mu_event(e), C.mu_stream(s)))
}

func (p *primary) Done(e Event) (bool, error) {
	r := C.mu_event_query(p.c, C.mu_event(e))
	if r == C.MU_CUDA_ERROR_NOT_READY {
		return false, nil
	}
	return r == C.MU_CUDA_SUCCESS, check(r)
}

func (p *primary) Hold(s Stream, flag uintptr) error {
	return check(C.mu_stream_hold(p.c, C.mu_stream(s), C.uintptr_t(flag)))
}

func (p *primary) Granule() (int64, error) { return value[int64](C.mu_granule(p.c, p.ordinal)) }

func (p *primary) Reserve(size int64) (uintptr, error) {
	return value[uintptr](C.mu_reserve(p.c, C.size_t(size)))
}

func (p *primary) Unreserve(base uintptr, size int64) error {
	return check(C.mu_unreserve(p.c, C.mu_address(base), C.size_t(size)))
}

func (p *primary) Map(address uintptr, size int64) error {
	return check(C.mu_map(p.c, p.ordinal, C.mu_address(address), C.size_t(size)))
}

func (p *primary) Unmap(address uintptr, size int64) error {
	return check(C.mu_unmap(p.c, C.mu_address(address), C.size_t(size)))
}
