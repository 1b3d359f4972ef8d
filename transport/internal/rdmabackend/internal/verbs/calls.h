// Calls into libibverbs, which Go cannot make through pointers. Those that return
// a pointer set errno when it is null; those that return an int return an errno.
#ifndef MUSTER_VERBS_CALLS_H
#define MUSTER_VERBS_CALLS_H

#include "abi.h"

// The longest chain that mv_post takes, and the most completions that mv_poll returns.
enum { MV_CHAIN = 128, MV_POLL = 32 };

// These mirror Request and Completion.
struct mv_request { uint64_t local, remote; uint32_t length, local_key, remote_key, opcode; };
struct mv_completion { uint64_t id; uint32_t status, vendor; };

// mv_load returns null, or why the library cannot be used.
const char *mv_load(void);

struct mv_device **mv_get_device_list(int *count);
void mv_free_device_list(struct mv_device **list);
struct mv_context *mv_open_device(struct mv_device *device);
void mv_close_device(struct mv_context *context);
int mv_query_device(struct mv_context *context, struct mv_device_attr *attr);
int mv_query_port(struct mv_context *context, uint8_t port, struct mv_port_attr *attr);
// mv_query_gids returns a count, or an errno below zero.
long mv_query_gids(struct mv_context *context, struct mv_gid_entry *entries, size_t room);
void *mv_alloc_pd(struct mv_context *context);
void mv_dealloc_pd(void *pd);

struct mv_mr *mv_reg_mr(void *pd, uintptr_t address, size_t length, uint64_t iova, unsigned access);
struct mv_mr *mv_reg_dmabuf_mr(void *pd, int fd, uint64_t offset, size_t length, uint64_t iova, unsigned access);
int mv_dereg_mr(struct mv_mr *mr);

struct mv_comp_channel *mv_create_comp_channel(struct mv_context *context);
void mv_destroy_comp_channel(struct mv_comp_channel *channel);
struct mv_cq *mv_create_cq(struct mv_context *context, int depth, struct mv_comp_channel *channel, int vector);
void mv_destroy_cq(struct mv_cq *cq);
// mv_take_event takes and acknowledges one event, if there is one.
int mv_take_event(struct mv_comp_channel *channel);
int mv_arm(struct mv_cq *cq);
// mv_poll returns a count, or a number below zero.
int mv_poll(struct mv_cq *cq, struct mv_completion *out);

struct mv_qp *mv_create_qp(void *pd, struct mv_cq *cq, uint32_t depth);
int mv_modify_qp(struct mv_qp *qp, struct mv_qp_attr *attr, int mask);
int mv_destroy_qp(struct mv_qp *qp);
int mv_post(struct mv_qp *qp, uint64_t id, const struct mv_request *requests, int count);

#endif
