//go:build linux && cgo

#include "calls.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

#define REQUIRED(X) \
	X(ibv_get_device_list, struct mv_device **, int *) \
	X(ibv_free_device_list, void, struct mv_device **) \
	X(ibv_open_device, struct mv_context *, struct mv_device *) \
	X(ibv_close_device, int, struct mv_context *) \
	X(ibv_query_device, int, struct mv_context *, struct mv_device_attr *) \
	X(ibv_query_port, int, struct mv_context *, uint8_t, struct mv_port_attr *) \
	X(_ibv_query_gid_table, long, struct mv_context *, struct mv_gid_entry *, size_t, uint32_t, size_t) \
	X(ibv_alloc_pd, void *, struct mv_context *) \
	X(ibv_dealloc_pd, int, void *) \
	X(ibv_reg_mr_iova2, struct mv_mr *, void *, void *, size_t, uint64_t, unsigned) \
	X(ibv_dereg_mr, int, struct mv_mr *) \
	X(ibv_create_comp_channel, struct mv_comp_channel *, struct mv_context *) \
	X(ibv_destroy_comp_channel, int, struct mv_comp_channel *) \
	X(ibv_create_cq, struct mv_cq *, struct mv_context *, int, void *, struct mv_comp_channel *, int) \
	X(ibv_destroy_cq, int, struct mv_cq *) \
	X(ibv_get_cq_event, int, struct mv_comp_channel *, struct mv_cq **, void **) \
	X(ibv_ack_cq_events, void, struct mv_cq *, unsigned) \
	X(ibv_create_qp, struct mv_qp *, void *, struct mv_qp_init_attr *) \
	X(ibv_modify_qp, int, struct mv_qp *, struct mv_qp_attr *, int) \
	X(ibv_destroy_qp, int, struct mv_qp *)

#define DECLARE(name, result, ...) result (*name)(__VA_ARGS__);
static struct {
	REQUIRED(DECLARE)
	DECLARE(ibv_reg_dmabuf_mr, struct mv_mr *, void *, uint64_t, size_t, uint64_t, int, int)
} lib;

static const char *load_error(void) {
	static char text[512];
	snprintf(text, sizeof text, "%s", dlerror());
	return text;
}

const char *mv_load(void) {
	void *handle = dlopen("libibverbs.so.1", RTLD_NOW);
	if (!handle) return load_error();
#define RESOLVE(name, ...) if (!(lib.name = dlsym(handle, #name))) return load_error();
	REQUIRED(RESOLVE)
	lib.ibv_reg_dmabuf_mr = dlsym(handle, "ibv_reg_dmabuf_mr");
	return NULL;
}

struct mv_device **mv_get_device_list(int *count) { return lib.ibv_get_device_list(count); }
void mv_free_device_list(struct mv_device **list) { lib.ibv_free_device_list(list); }
struct mv_context *mv_open_device(struct mv_device *device) { return lib.ibv_open_device(device); }
void mv_close_device(struct mv_context *context) { lib.ibv_close_device(context); }
int mv_query_device(struct mv_context *context, struct mv_device_attr *attr) { return lib.ibv_query_device(context, attr); }
int mv_query_port(struct mv_context *context, uint8_t port, struct mv_port_attr *attr) { return lib.ibv_query_port(context, port, attr); }
void *mv_alloc_pd(struct mv_context *context) { return lib.ibv_alloc_pd(context); }
void mv_dealloc_pd(void *pd) { lib.ibv_dealloc_pd(pd); }

long mv_query_gids(struct mv_context *context, struct mv_gid_entry *entries, size_t room) {
	return lib._ibv_query_gid_table(context, entries, room, 0, sizeof *entries);
}

// Only this form of the call drops optional flags that the kernel does not know.
struct mv_mr *mv_reg_mr(void *pd, uintptr_t address, size_t length, uint64_t iova, unsigned access) {
	return lib.ibv_reg_mr_iova2(pd, (void *)address, length, iova, access);
}

struct mv_mr *mv_reg_dmabuf_mr(void *pd, int fd, uint64_t offset, size_t length, uint64_t iova, unsigned access) {
	if (lib.ibv_reg_dmabuf_mr) return lib.ibv_reg_dmabuf_mr(pd, offset, length, iova, fd, (int)access);
	errno = EOPNOTSUPP;
	return NULL;
}

int mv_dereg_mr(struct mv_mr *mr) { return lib.ibv_dereg_mr(mr); }

struct mv_comp_channel *mv_create_comp_channel(struct mv_context *context) { return lib.ibv_create_comp_channel(context); }
void mv_destroy_comp_channel(struct mv_comp_channel *channel) { lib.ibv_destroy_comp_channel(channel); }
void mv_destroy_cq(struct mv_cq *cq) { lib.ibv_destroy_cq(cq); }

struct mv_cq *mv_create_cq(struct mv_context *context, int depth, struct mv_comp_channel *channel, int vector) {
	return lib.ibv_create_cq(context, depth, NULL, channel, vector);
}

int mv_take_event(struct mv_comp_channel *channel) {
	struct mv_cq *cq;
	void *unused;
	if (lib.ibv_get_cq_event(channel, &cq, &unused)) return errno ? errno : EIO;
	lib.ibv_ack_cq_events(cq, 1);
	return 0;
}

// The calls of the data path are inline in the real header, and go through the provider's table.

int mv_arm(struct mv_cq *cq) {
	int (*req_notify_cq)(struct mv_cq *, int) = cq->context->ops[MV_OP_REQ_NOTIFY_CQ];
	return req_notify_cq(cq, 0);
}

int mv_poll(struct mv_cq *cq, struct mv_completion *out) {
	int (*poll_cq)(struct mv_cq *, int, struct mv_wc *) = cq->context->ops[MV_OP_POLL_CQ];
	struct mv_wc found[MV_POLL];
	int count = poll_cq(cq, MV_POLL, found);
	for (int i = 0; i < count; i++) out[i] = (struct mv_completion){found[i].wr_id, found[i].status, found[i].vendor_err};
	return count;
}

struct mv_qp *mv_create_qp(void *pd, struct mv_cq *cq, uint32_t depth) {
	// Nothing is ever received, but some providers refuse an empty queue. Leave sq_sig_all off: with it,
	// mlx5 delivers a short READ in its completion, and the CPU copies that to what may be a GPU's address.
	struct mv_qp_init_attr attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = {.max_send_wr = depth, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
		.qp_type = MV_QPT_RC,
	};
	return lib.ibv_create_qp(pd, &attr);
}

int mv_modify_qp(struct mv_qp *qp, struct mv_qp_attr *attr, int mask) { return lib.ibv_modify_qp(qp, attr, mask); }
int mv_destroy_qp(struct mv_qp *qp) { return lib.ibv_destroy_qp(qp); }

int mv_post(struct mv_qp *qp, uint64_t id, const struct mv_request *requests, int count) {
	int (*post_send)(struct mv_qp *, struct mv_send_wr *, struct mv_send_wr **) = qp->context->ops[MV_OP_POST_SEND];
	struct mv_send_wr chain[MV_CHAIN], *refused;
	struct mv_sge local[MV_CHAIN];
	if (count < 1 || count > MV_CHAIN) return EINVAL;
	for (int i = 0; i < count; i++) {
		const struct mv_request *r = &requests[i];
		struct mv_send_wr *wr = &chain[i];
		local[i] = (struct mv_sge){r->local, r->length, r->local_key};
		// The rest of a request is for other operations, and is not worth clearing.
		wr->wr_id = id;
		wr->next = wr + 1;
		wr->sg_list = &local[i];
		wr->num_sge = 1;
		wr->opcode = r->opcode;
		wr->send_flags = 0;
		wr->imm_data = 0;
		wr->remote_addr = r->remote;
		wr->rkey = r->remote_key;
	}
	chain[count - 1].next = NULL;
	chain[count - 1].send_flags = MV_SEND_SIGNALED;
	return post_send(qp, chain, &refused);
}
