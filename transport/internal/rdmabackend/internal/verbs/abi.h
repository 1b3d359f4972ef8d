// The parts of libibverbs' binary interface that we use, so that building needs
// no header of its. testdata/layout.c holds each to the real one.
#ifndef MUSTER_VERBS_ABI_H
#define MUSTER_VERBS_ABI_H

#include <stddef.h>
#include <stdint.h>

enum {
	MV_TRANSPORT_IB = 0,
	MV_LINK_LAYER_ETHERNET = 2,
	MV_QPF_GRH_REQUIRED = 1,
	MV_QPT_RC = 2,
	MV_QPS_INIT = 1,
	MV_QPS_RTR = 2,
	MV_QPS_RTS = 3,
	MV_SEND_SIGNALED = 2,
	// The attributes that each step of a reliable connection's set-up takes.
	MV_MASK_INIT = 0x39,
	MV_MASK_RTR = 0x129181,
	MV_MASK_RTS = 0x12e01,
	// Slots of a context's table of operations.
	MV_OP_POLL_CQ = 11,
	MV_OP_REQ_NOTIFY_CQ = 12,
	MV_OP_POST_SEND = 25,
	MV_OPS = 32,
};

// The library allocates these, so only their beginnings matter.
struct mv_device { void *unused[2]; int node_type, transport_type; char name[64]; };
struct mv_context { struct mv_device *device; void *ops[MV_OPS]; int cmd_fd, async_fd, num_comp_vectors; };
struct mv_mr { struct mv_context *context; void *pd, *addr; size_t length; uint32_t handle, lkey, rkey; };
struct mv_comp_channel { struct mv_context *context; int fd; };
struct mv_cq { struct mv_context *context; };
struct mv_qp { struct mv_context *context; void *unused[5]; uint32_t handle, qp_num; };

// We allocate these, so their sizes matter too.
struct mv_device_attr {
	uint64_t unused1[13];
	uint32_t unused2[2];
	int max_qp_wr;
	uint32_t unused3[7];
	int max_qp_rd_atom;
	uint32_t unused4[2];
	int max_qp_init_rd_atom;
	uint8_t unused5[67], phys_port_cnt;
};

struct mv_port_attr {
	uint32_t state, max_mtu, active_mtu;
	int gid_tbl_len;
	uint32_t port_cap_flags, max_msg_sz, unused1[2];
	uint16_t pkey_tbl_len, lid;
	uint8_t unused2[10], link_layer, flags, unused3[2];
};

struct mv_gid_entry { _Alignas(8) uint8_t gid[16]; uint32_t gid_index, port_num, gid_type, ndev_ifindex; };

struct mv_qp_cap { uint32_t max_send_wr, max_recv_wr, max_send_sge, max_recv_sge, max_inline_data; };

struct mv_qp_init_attr {
	void *qp_context;
	struct mv_cq *send_cq, *recv_cq;
	void *srq;
	struct mv_qp_cap cap;
	int qp_type, sq_sig_all;
};

struct mv_global_route { _Alignas(8) uint8_t dgid[16]; uint32_t flow_label; uint8_t sgid_index, hop_limit, traffic_class; };

struct mv_ah_attr {
	struct mv_global_route grh;
	uint16_t dlid;
	uint8_t sl, src_path_bits, static_rate, is_global, port_num;
};

struct mv_qp_attr {
	uint32_t qp_state, cur_qp_state, path_mtu, path_mig_state, qkey, rq_psn, sq_psn, dest_qp_num, qp_access_flags;
	struct mv_qp_cap cap;
	struct mv_ah_attr ah_attr, alt_ah_attr;
	uint16_t pkey_index, alt_pkey_index;
	uint8_t unused1[2], max_rd_atomic, max_dest_rd_atomic, min_rnr_timer, port_num, timeout, retry_cnt, rnr_retry, unused2[2];
	uint32_t rate_limit;
};

struct mv_sge { uint64_t addr; uint32_t length, lkey; };

struct mv_send_wr {
	uint64_t wr_id;
	struct mv_send_wr *next;
	struct mv_sge *sg_list;
	int num_sge;
	uint32_t opcode, send_flags, imm_data;
	uint64_t remote_addr;
	uint32_t rkey;
	uint64_t unused[9];
};

struct mv_wc { uint64_t wr_id; uint32_t status, opcode, vendor_err, unused[7]; };

#endif
