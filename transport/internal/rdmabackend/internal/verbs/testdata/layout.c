// This compiles only if abi.h agrees with the real header.
#include <infiniband/verbs.h>

#include "../abi.h"

#define MEMBER(type, field) (((struct type *)0)->field)
#define AS(type, ours, theirs) \
	_Static_assert(offsetof(struct mv_##type, ours) == offsetof(struct ibv_##type, theirs), #type "." #ours ": offset"); \
	_Static_assert(sizeof MEMBER(mv_##type, ours) == sizeof MEMBER(ibv_##type, theirs), #type "." #ours ": size");
#define FIELD(type, field) AS(type, field, field)
#define SIZE(type) _Static_assert(sizeof(struct mv_##type) == sizeof(struct ibv_##type), #type ": size");
#define EQUAL(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #theirs);
#define CONSTANT(name) EQUAL(MV_##name, IBV_##name)
#define SLOT(ours, theirs) EQUAL(ours * sizeof(void *), offsetof(struct ibv_context_ops, theirs))

CONSTANT(TRANSPORT_IB) CONSTANT(LINK_LAYER_ETHERNET) CONSTANT(QPF_GRH_REQUIRED) CONSTANT(QPT_RC)
CONSTANT(QPS_INIT) CONSTANT(QPS_RTR) CONSTANT(QPS_RTS) CONSTANT(SEND_SIGNALED)
EQUAL(MV_MASK_INIT, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
EQUAL(MV_MASK_RTR, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
EQUAL(MV_MASK_RTS, IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC)
EQUAL(1, IBV_MTU_256) EQUAL(5, IBV_MTU_4096)
SLOT(MV_OP_POLL_CQ, poll_cq) SLOT(MV_OP_REQ_NOTIFY_CQ, req_notify_cq) SLOT(MV_OP_POST_SEND, post_send)

FIELD(device, transport_type) FIELD(device, name)
FIELD(context, ops) FIELD(context, num_comp_vectors)
FIELD(mr, lkey) FIELD(mr, rkey)
FIELD(comp_channel, fd)
FIELD(cq, context)
FIELD(qp, context) FIELD(qp, qp_num)

SIZE(device_attr) FIELD(device_attr, max_qp_wr) FIELD(device_attr, max_qp_rd_atom) FIELD(device_attr, max_qp_init_rd_atom)
FIELD(device_attr, phys_port_cnt)

// It has grown over the years, and the binding leaves room for that.
_Static_assert(2 * sizeof(struct mv_port_attr) >= sizeof(struct ibv_port_attr), "port_attr: size");
FIELD(port_attr, state) FIELD(port_attr, active_mtu) FIELD(port_attr, gid_tbl_len) FIELD(port_attr, max_msg_sz)
FIELD(port_attr, lid) FIELD(port_attr, link_layer) FIELD(port_attr, flags)

SIZE(gid_entry) FIELD(gid_entry, gid) FIELD(gid_entry, gid_index) FIELD(gid_entry, port_num) FIELD(gid_entry, gid_type)

SIZE(qp_cap) FIELD(qp_cap, max_send_wr) FIELD(qp_cap, max_recv_wr) FIELD(qp_cap, max_send_sge) FIELD(qp_cap, max_recv_sge)
SIZE(qp_init_attr) FIELD(qp_init_attr, send_cq) FIELD(qp_init_attr, recv_cq) FIELD(qp_init_attr, cap) FIELD(qp_init_attr, qp_type)

SIZE(global_route) FIELD(global_route, dgid) FIELD(global_route, sgid_index) FIELD(global_route, hop_limit) FIELD(global_route, traffic_class)
SIZE(ah_attr) FIELD(ah_attr, grh) FIELD(ah_attr, dlid) FIELD(ah_attr, sl) FIELD(ah_attr, is_global) FIELD(ah_attr, port_num)

SIZE(qp_attr) FIELD(qp_attr, qp_state) FIELD(qp_attr, path_mtu) FIELD(qp_attr, rq_psn) FIELD(qp_attr, sq_psn)
FIELD(qp_attr, dest_qp_num) FIELD(qp_attr, qp_access_flags) FIELD(qp_attr, ah_attr) FIELD(qp_attr, max_rd_atomic)
FIELD(qp_attr, max_dest_rd_atomic) FIELD(qp_attr, port_num) FIELD(qp_attr, timeout) FIELD(qp_attr, retry_cnt)

SIZE(sge) FIELD(sge, addr) FIELD(sge, length) FIELD(sge, lkey)
SIZE(send_wr) FIELD(send_wr, wr_id) FIELD(send_wr, next) FIELD(send_wr, sg_list) FIELD(send_wr, num_sge) FIELD(send_wr, opcode)
FIELD(send_wr, send_flags) FIELD(send_wr, imm_data) AS(send_wr, remote_addr, wr.rdma.remote_addr) AS(send_wr, rkey, wr.rdma.rkey)

SIZE(wc) FIELD(wc, wr_id) FIELD(wc, status) FIELD(wc, vendor_err)

// The test adds the constants that Go declares.
