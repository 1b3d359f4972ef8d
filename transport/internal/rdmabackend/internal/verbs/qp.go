//go:build linux && cgo

package verbs

/*
#cgo noescape mv_post
#cgo nocallback mv_post
#include "calls.h"
*/
import "C"

import (
	"math/bits"
	"unsafe"
)

// These fail to compile unless Go's and C's forms agree.
var (
	_ [C.MV_CHAIN]byte                    = [MaxChain]byte{}
	_ [C.sizeof_struct_mv_request]byte    = [unsafe.Sizeof(Request{})]byte{}
	_ [C.sizeof_struct_mv_completion]byte = [unsafe.Sizeof(Completion{})]byte{}
)

// retries is how often a packet is sent again. Some devices take 7 for no limit.
const retries = 6

// A QP is one end of a reliable connection. One goroutine at a time may use it.
type QP struct {
	qp   *C.struct_mv_qp
	port C.uint8_t
}

// NewQP returns a queue pair with room for depth requests, which grants access to the other end.
func (d *Device) NewQP(cq *CQ, port, depth int, access Access) (*QP, error) {
	qp, errno := C.mv_create_qp(d.pd, cq.cq, C.uint32_t(depth))
	if qp == nil {
		return nil, failed("ibv_create_qp", errno)
	}
	q := &QP{qp: qp, port: C.uint8_t(port)}
	attr := C.struct_mv_qp_attr{qp_state: C.MV_QPS_INIT, port_num: q.port, qp_access_flags: C.uint32_t(access)}
	if err := check("ibv_modify_qp to INIT", C.mv_modify_qp(qp, &attr, C.MV_MASK_INIT)); err != nil {
		q.Close()
		return nil, err
	}
	return q, nil
}

// Number is what the other end connects to.
func (q *QP) Number() uint32 { return uint32(q.qp.qp_num) }

// Connect may be called once. On RoCE it takes up to a second to resolve the other end's MAC address.
func (q *QP) Connect(to Destination) error {
	attr := C.struct_mv_qp_attr{
		qp_state: C.MV_QPS_RTR, path_mtu: C.uint32_t(bits.Len(uint(to.MTU >> 8))),
		dest_qp_num: C.uint32_t(to.QP), rq_psn: C.uint32_t(to.PSN), sq_psn: C.uint32_t(to.PSN),
		max_dest_rd_atomic: C.uint8_t(to.Reads), max_rd_atomic: C.uint8_t(to.Reads),
		timeout: C.uint8_t(to.AckTimeout), retry_cnt: retries,
		ah_attr: C.struct_mv_ah_attr{dlid: C.uint16_t(to.LID), sl: C.uint8_t(to.ServiceLevel), port_num: q.port},
	}
	if to.Global {
		attr.ah_attr.is_global = 1
		attr.ah_attr.grh = C.struct_mv_global_route{
			dgid: *(*[16]C.uint8_t)(unsafe.Pointer(&to.GID)), sgid_index: C.uint8_t(to.GIDIndex),
			hop_limit: 255, traffic_class: C.uint8_t(to.TrafficClass),
		}
	}
	if err := check("ibv_modify_qp to RTR", C.mv_modify_qp(q.qp, &attr, C.MV_MASK_RTR)); err != nil {
		return err
	}
	attr.qp_state = C.MV_QPS_RTS
	return check("ibv_modify_qp to RTS", C.mv_modify_qp(q.qp, &attr, C.MV_MASK_RTS))
}

// Post starts a chain of 1 to [MaxChain] requests. Only the last one completes,
// unless another fails; either way the completion has the id. After an error,
// some may have started.
func (q *QP) Post(id uint64, chain []Request) error {
	requests := (*C.struct_mv_request)(unsafe.Pointer(unsafe.SliceData(chain)))
	return check("ibv_post_send", C.mv_post(q.qp, C.uint64_t(id), requests, C.int(len(chain))))
}

// Close destroys the queue pair without the other end's help. When it returns,
// the device touches no memory for either end's requests.
func (q *QP) Close() {
	C.mv_destroy_qp(q.qp) // Fails only for a device that is gone, or a multicast member.
}
