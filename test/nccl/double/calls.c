// Calls are checked when they are made, and gathered in their thread's group.
#include "double.h"

__thread int group_depth;
static __thread struct batch group;
static __thread ncclResult_t group_error;

ncclResult_t ncclGroupStart(void) {
	group_depth++;
	return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void) {
	REQUIRE(group_depth > 0, ncclInvalidUsage, "ncclGroupEnd without ncclGroupStart on this thread");
	if (--group_depth > 0) return ncclSuccess;
	struct batch ended = group;
	ncclResult_t error = group_error;
	group = (struct batch){0}, group_error = ncclSuccess;
	if (error || !ended.count) return free(ended.calls), error;
	ENTER(ended.comm);
	struct batch *batch = malloc(sizeof *batch);
	*batch = ended;
	return perform(ended.comm, launch, batch);
}

static bool reduces(enum function f) { return f == ALL_REDUCE || f == REDUCE || f == REDUCE_SCATTER; }

static ncclResult_t check_operand(struct operand o, size_t alignment) {
	REQUIRE(!o.size || muster_double_bytes(o), ncclInvalidArgument, "%zu bytes at %#llx are not memory of the communicator's GPU", o.size, o.base);
	REQUIRE(!o.size || o.base % alignment == 0, ncclInvalidArgument, "%#llx is not aligned to its type", o.base);
	return ncclSuccess;
}

// check_overlap takes buffers that are apart, or in place as NCCL defines it for the function.
static ncclResult_t check_overlap(ncclComm_t comm, const struct call *c) {
	if (!c->from.size || !c->to.size || c->from.base >= c->to.base + c->to.size || c->to.base >= c->from.base + c->from.size) return ncclSuccess;
	size_t share = comm->rank * c->bytes;
	REQUIRE(c->from.base + (c->function == REDUCE_SCATTER ? share : 0) == c->to.base + (c->function == ALL_GATHER ? share : 0),
		ncclInvalidArgument, "the buffers overlap, but are not in place");
	return ncclSuccess;
}

// add takes operands whose sizes count shares, and a call whose bytes count elements.
static ncclResult_t add(ncclComm_t comm, cudaStream_t stream, struct call c) {
	ENTER(comm);
	TRY(check_ready(comm));
	REQUIRE(!comm->finalized, ncclInvalidUsage, "a communicator is used after ncclCommFinalize");
	int device = -1, major, minor;
	REQUIRE(!cuCtxGetDevice(&device) && device == comm->device, ncclInvalidUsage, "the thread's GPU is %d, and the communicator's %d", device, comm->device);
	REQUIRE(c.rank >= 0 && c.rank < comm->size, ncclInvalidArgument, "there is no rank %d of %d", c.rank, comm->size);
	REQUIRE(c.type < ncclNumTypes && c.op < ncclNumOps, ncclInvalidArgument, "there is no type %u, or no reduction %u", c.type, c.op);
	capability(&major, &minor);
	REQUIRE(!reduces(c.function) || c.type < ncclFloat8e4m3 || major >= 9, ncclInvalidArgument, "reducing FP8 takes compute capability 9.0");
	c.bytes *= width_of(c.type), c.from.size *= c.bytes, c.to.size *= c.bytes;
	TRY(check_operand(c.from, width_of(c.type)));
	TRY(check_operand(c.to, width_of(c.type)));
	TRY(check_overlap(comm, &c));
	if (c.function >= SEND && c.rank == comm->rank) die("messages from a rank to itself are not modelled");
	if (group.count && (group.comm != comm || group.stream != stream)) die("groups with several communicators or streams are not modelled");
	if (!c.bytes && c.function < SEND) return ncclSuccess;
	if (!reduces(c.function)) c.type = ncclUint8; // The real library also moves bytes, whatever their type.
	group.comm = comm, group.stream = stream;
	group.calls = reallocarray(group.calls, group.count + 1, sizeof c);
	group.calls[group.count++] = c;
	return ncclSuccess;
}

static ncclResult_t call(ncclComm_t comm, cudaStream_t stream, struct call c) {
	ncclGroupStart();
	ncclResult_t result = add(comm, stream, c);
	if (result) group_error = result;
	return ncclGroupEnd() ?: result;
}

#define SHARES(buffer, count) {(CUdeviceptr)buffer, count}
#define IS_ROOT (comm && comm->rank == root)
#define ALL (comm ? comm->size : 0)

ncclResult_t ncclBroadcast(const void *from, void *to, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream) {
	return call(comm, stream, (struct call){BROADCAST, SHARES(from, IS_ROOT), SHARES(to, 1), count, type, ncclSum, root});
}

ncclResult_t ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream) {
	return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
	return call(comm, stream, (struct call){ALL_REDUCE, SHARES(from, 1), SHARES(to, 1), count, type, op, 0});
}

ncclResult_t ncclReduce(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
	return call(comm, stream, (struct call){REDUCE, SHARES(from, 1), SHARES(to, IS_ROOT), count, type, op, root});
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type, ncclComm_t comm, cudaStream_t stream) {
	return call(comm, stream, (struct call){ALL_GATHER, SHARES(from, 1), SHARES(to, ALL), count, type, ncclSum, 0});
}

ncclResult_t ncclReduceScatter(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
	return call(comm, stream, (struct call){REDUCE_SCATTER, SHARES(from, ALL), SHARES(to, 1), count, type, op, 0});
}

ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
	return call(comm, stream, (struct call){SEND, SHARES(from, 1), {0}, count, type, ncclSum, peer});
}

ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
	return call(comm, stream, (struct call){RECEIVE, {0}, SHARES(to, 1), count, type, ncclSum, peer});
}
