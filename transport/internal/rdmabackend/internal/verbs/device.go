//go:build linux && cgo

package verbs

/*
#cgo LDFLAGS: -ldl
#include "calls.h"
*/
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"unsafe"
)

var load = sync.OnceValue(func() error {
	if text := C.mv_load(); text != nil {
		return fmt.Errorf("cannot load libibverbs (%s): install rdma-core 32 or later, such as the packages libibverbs1 and ibverbs-providers", C.GoString(text))
	}
	return nil
})

// failed names a call that returned null, which not every provider explains.
func failed(call string, errno error) error {
	return fmt.Errorf("%s: %w", call, cmp.Or(errno, error(syscall.EIO)))
}

// check names a call that returned an errno. Some providers negate it.
func check(call string, errno C.int) error {
	if errno == 0 {
		return nil
	}
	return failed(call, syscall.Errno(max(errno, -errno)))
}

// eachDevice calls visit while the library's list stands.
func eachDevice(visit func(name string, device *C.struct_mv_device)) error {
	if err := load(); err != nil {
		return err
	}
	var count C.int
	list, errno := C.mv_get_device_list(&count)
	if list == nil {
		if errors.Is(errno, syscall.ENOSYS) { // The kernel has no RDMA.
			return nil
		}
		return failed("ibv_get_device_list", errno)
	}
	defer C.mv_free_device_list(list)
	for _, device := range unsafe.Slice(list, count) {
		visit(C.GoString(&device.name[0]), device)
	}
	return nil
}

// List returns the machine's devices, which may be none.
func List() (all []Listing, err error) {
	err = eachDevice(func(name string, device *C.struct_mv_device) {
		all = append(all, Listing{Name: name, InfiniBand: device.transport_type == C.MV_TRANSPORT_IB})
	})
	return all, err
}

// A Device is an open device with a protection domain of its own. It is safe for concurrent use.
type Device struct {
	Limits
	context *C.struct_mv_context
	pd      unsafe.Pointer
}

// Open opens a device by its name.
func Open(name string) (*Device, error) {
	var d Device
	var errno error = syscall.ENODEV
	if err := eachDevice(func(listed string, device *C.struct_mv_device) {
		if listed == name {
			d.context, errno = C.mv_open_device(device)
		}
	}); err != nil {
		return nil, err
	}
	if d.context == nil {
		return nil, failed("ibv_open_device", errno)
	}
	var attr C.struct_mv_device_attr
	err := check("ibv_query_device", C.mv_query_device(d.context, &attr))
	if err == nil {
		if d.pd, errno = C.mv_alloc_pd(d.context); d.pd == nil {
			err = failed("ibv_alloc_pd", errno)
		}
	}
	if err != nil {
		C.mv_close_device(d.context)
		return nil, err
	}
	d.Limits = Limits{Ports: int(attr.phys_port_cnt), Depth: int(attr.max_qp_wr), Reads: int(min(attr.max_qp_rd_atom, attr.max_qp_init_rd_atom))}
	return &d, nil
}

// Close closes the device.
func (d *Device) Close() {
	C.mv_dealloc_pd(d.pd)
	C.mv_close_device(d.context)
}

// Port returns the present state of a port. They are numbered from 1.
func (d *Device) Port(number int) (Port, error) {
	// Newer libraries have a longer struct, which this call should not fill but might.
	var attrs [2]C.struct_mv_port_attr
	attr := &attrs[0]
	if err := check("ibv_query_port", C.mv_query_port(d.context, C.uint8_t(number), attr)); err != nil {
		return Port{}, err
	}
	port := Port{
		State: PortState(attr.state), Ethernet: attr.link_layer == C.MV_LINK_LAYER_ETHERNET, NeedsGRH: attr.flags&C.MV_QPF_GRH_REQUIRED != 0,
		LID: uint16(attr.lid), MTU: 128 << attr.active_mtu, MaxMessage: uint32(attr.max_msg_sz),
	}
	entries := make([]C.struct_mv_gid_entry, max(1, int(attr.gid_tbl_len)*d.Ports))
	count := C.mv_query_gids(d.context, &entries[0], C.size_t(len(entries)))
	if count < 0 {
		return Port{}, check("ibv_query_gid_table", C.int(count))
	}
	for _, entry := range entries[:count] {
		if int(entry.port_num) == number {
			port.GIDs = append(port.GIDs, GID{Index: int(entry.gid_index), Address: *(*[16]byte)(unsafe.Pointer(&entry.gid)), Type: GIDType(entry.gid_type)})
		}
	}
	return port, nil
}

// An MR is memory that a device may reach.
type MR struct {
	LocalKey, RemoteKey uint32
	mr                  *C.struct_mv_mr
}

// Register pins memory that is mapped at address, on the host or through a peer
// memory module. Requests name its first byte as iova.
func (d *Device) Register(address uintptr, length int64, iova uint64, access Access) (*MR, error) {
	mr, errno := C.mv_reg_mr(d.pd, C.uintptr_t(address), C.size_t(length), C.uint64_t(iova), C.unsigned(access))
	return registered("ibv_reg_mr", mr, errno)
}

// RegisterDMABuf is Register for a part of a dma-buf, whose descriptor may be closed afterwards.
func (d *Device) RegisterDMABuf(fd int, offset, length int64, iova uint64, access Access) (*MR, error) {
	mr, errno := C.mv_reg_dmabuf_mr(d.pd, C.int(fd), C.uint64_t(offset), C.size_t(length), C.uint64_t(iova), C.unsigned(access))
	return registered("ibv_reg_dmabuf_mr", mr, errno)
}

func registered(call string, mr *C.struct_mv_mr, errno error) (*MR, error) {
	if mr == nil {
		return nil, failed(call, errno)
	}
	return &MR{LocalKey: uint32(mr.lkey), RemoteKey: uint32(mr.rkey), mr: mr}, nil
}

// Close revokes the keys. A request that still has one ruins its queue pair.
func (m *MR) Close() error { return check("ibv_dereg_mr", C.mv_dereg_mr(m.mr)) }
