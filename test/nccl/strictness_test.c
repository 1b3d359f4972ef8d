// The double must refuse what NCCL may refuse, or tests on it prove nothing. Both ranks are in one process.
#include "../gpu/expect.h"

#include <nccl.h>

#define COUNT 4

static struct rank {
	CUcontext context;
	CUstream stream;
	CUevent event;
	void *memory;
	ncclComm_t comm;
} ranks[2], *const a = &ranks[0], *const b = &ranks[1];

static ncclUniqueId id;
static ncclConfig_t config = NCCL_CONFIG_INITIALIZER;

static struct rank *on(struct rank *r) { return cuCtxSetCurrent(r->context), r; }

static void set_up(int second_gpu) {
	OK(cuInit(0));
	for (int i = 0; i < 2; i++) {
		struct rank *r = &ranks[i];
		OK(cuDevicePrimaryCtxRetain(&r->context, i * second_gpu));
		OK(cuStreamCreate(&on(r)->stream, CU_STREAM_NON_BLOCKING));
		OK(cuEventCreate(&r->event, 0));
		OK(cuMemAlloc((CUdeviceptr *)&r->memory, COUNT * 8));
	}
	OK(ncclGetUniqueId(&id));
	config.blocking = 0;
}

static ncclResult_t init(struct rank *r) { return ncclCommInitRankConfig(&on(r)->comm, 2, id, r - ranks, &config); }

static ncclResult_t state(struct rank *r) {
	ncclResult_t result;
	OK(ncclCommGetAsyncError(r->comm, &result));
	return result;
}

static ncclResult_t outcome(struct rank *r) {
	while (state(r) == ncclInProgress) usleep(100);
	return state(r);
}

static ncclResult_t init_both(void) {
	EXPECT(init(a) == ncclInProgress && init(b) == ncclInProgress);
	EXPECT(outcome(a) == outcome(b));
	return outcome(a);
}

static ncclResult_t all_reduce(struct rank *r, size_t count, ncclDataType_t type, ncclRedOp_t op) {
	return ncclAllReduce(on(r)->memory, r->memory, count, type, op, r->comm, r->stream);
}

static ncclResult_t sum(struct rank *r, size_t count) { return all_reduce(r, count, ncclInt32, ncclSum); }

static void copy(struct rank *r, const void *to, const void *from, size_t size) { OK(cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, size, on(r)->stream)); }

// combined returns what the ranks make of one element each.
static uint64_t combined(ncclDataType_t type, ncclRedOp_t op, uint64_t x, uint64_t y) {
	copy(a, a->memory, &x, 8), copy(b, b->memory, &y, 8);
	EXPECT(all_reduce(a, 1, type, op) == ncclInProgress && all_reduce(b, 1, type, op) == ncclInProgress);
	OK(outcome(a) || outcome(b));
	copy(a, &x, a->memory, 8), copy(b, &y, b->memory, 8);
	EXPECT(x == y);
	return x;
}

static void connect_both(void) {
	set_up(1);
	OK(init_both());
	EXPECT(combined(ncclInt32, ncclSum, 1, 2) == 3);
}

// hangs reports whether a launched kernel still runs after much longer than it takes.
static bool hangs(struct rank *r) {
	OK(outcome(r));
	OK(cuEventRecord(on(r)->event, r->stream));
	usleep(100000);
	return cuEventQuery(r->event) == CUDA_ERROR_NOT_READY && state(r) == ncclSuccess;
}

static void abort_and_drain(struct rank *r) {
	OK(ncclCommAbort(on(r)->comm));
	OK(cuStreamSynchronize(r->stream));
}

static void arithmetic(void) {
	connect_both();
	EXPECT(combined(ncclInt8, ncclSum, 0x7f, 0x02) == 0x81);
	EXPECT(combined(ncclInt8, ncclMin, 0xff, 0x02) == 0xff && combined(ncclUint8, ncclMin, 0xff, 0x02) == 0x02);
	EXPECT(combined(ncclInt32, ncclAvg, (uint32_t)-7, 0) == (uint32_t)-3);
	EXPECT(combined(ncclUint64, ncclMax, UINT64_MAX, 1) == UINT64_MAX);
	EXPECT(combined(ncclFloat16, ncclSum, 0x6800, 0x3c00) == 0x6800); // 2048 + 1 ties to even,
	EXPECT(combined(ncclFloat16, ncclSum, 0x6801, 0x3c00) == 0x6802); // and so does 2050 + 1.
	EXPECT(combined(ncclFloat16, ncclSum, 0x7bff, 0x7bff) == 0x7c00);
	EXPECT(combined(ncclFloat16, ncclSum, 0x0001, 0x03ff) == 0x0400);
	EXPECT(combined(ncclFloat16, ncclAvg, 0x7bff, 0x7bff) == 0x7bff);
	EXPECT(combined(ncclBfloat16, ncclProd, 0x4040, 0xc000) == 0xc0c0); // 3 × -2
	EXPECT(combined(ncclFloat8e4m3, ncclSum, 0x38, 0x40) == 0x44);      // 1 + 2
	EXPECT(combined(ncclFloat8e4m3, ncclSum, 0x7e, 0x7e) == 0x7e && combined(ncclFloat8e5m2, ncclSum, 0x7b, 0x7b) == 0x7b);
	EXPECT(combined(ncclFloat32, ncclAvg, 0x3f800000, 0x40400000) == 0x40000000);
}

static void id_and_config_are_checked(void) {
	set_up(1);
	id.internal[127]++;
	EXPECT(init(a) == ncclInvalidArgument && !a->comm);
	id.internal[127]--;
	const ncclConfig_t good = config;
	int *fields[] = {(int *)&config.size, (int *)&config.magic, (int *)&config.version, &config.minCTAs, &config.nvlinkCentricSched};
	for (size_t i = 0; i < sizeof fields / sizeof *fields; i++, config = good) {
		*fields[i] = 0;
		EXPECT(init(a) == ncclInvalidArgument);
	}
	OK(init_both());
}

static void communicator_is_not_ready_until_polled(void) {
	connect_both();
	EXPECT(sum(a, 1) == ncclInProgress);
	usleep(10000);
	EXPECT(sum(a, 1) == ncclInvalidArgument && ncclCommFinalize(a->comm) == ncclInvalidArgument && ncclCommDestroy(a->comm) == ncclInvalidArgument);
}

static void first_launch_waits_for_peers(void) {
	set_up(1);
	OK(init_both());
	EXPECT(sum(a, 1) == ncclInProgress);
	usleep(100000);
	EXPECT(state(a) == ncclInProgress);
	abort_and_drain(a);
}

static void kernels_keep_stream_order(void) {
	connect_both();
	static uint32_t gate;
	OK(cuMemHostRegister(&gate, sizeof gate, CU_MEMHOSTREGISTER_PORTABLE));
	OK(cuStreamWaitValue32(on(a)->stream, (CUdeviceptr)&gate, 1, CU_STREAM_WAIT_VALUE_EQ));
	sum(a, 1), sum(b, 1);
	EXPECT(hangs(b));
	__atomic_store_n(&gate, 1, __ATOMIC_RELEASE);
	int result;
	copy(b, &result, b->memory, sizeof result);
	EXPECT(result == 6);
}

static void exchange(struct rank *r, int sends, int receives) {
	int peer = r == a;
	char *memory = on(r)->memory;
	OK(ncclGroupStart());
	for (int i = 0; i < sends; i++) OK(ncclSend(memory, 1, ncclUint8, peer, r->comm, r->stream));
	for (int i = 0; i < receives; i++) OK(ncclRecv(memory + 1 + i, 1, ncclUint8, peer, r->comm, r->stream));
	EXPECT(ncclGroupEnd() == ncclInProgress);
}

static void messages_of_a_group_take_turns(void) {
	connect_both();
	exchange(a, 1, 1), exchange(b, 1, 1);
	OK(outcome(a) || outcome(b));
	exchange(a, 2, 1), exchange(b, 0, 2); // The second send waits for the receive.
	EXPECT(hangs(b));
	abort_and_drain(a), abort_and_drain(b);
}

static void *end_group(void *result) { return *(ncclResult_t *)result = ncclGroupEnd(), NULL; }

static void groups_belong_to_threads(void) {
	OK(ncclGroupStart());
	pthread_t other;
	ncclResult_t result;
	OK(pthread_create(&other, NULL, end_group, &result) || pthread_join(other, NULL));
	EXPECT(result == ncclInvalidUsage);
	OK(ncclGroupEnd());
}

static void failed_init_spoils_its_thread(void) {
	set_up(1);
	cuCtxSetCurrent(NULL);
	if (ncclCommInitRankConfig(&a->comm, 2, id, 0, &config) == ncclUnhandledCudaError) init(a);
}

static void device_and_pointers_are_checked(void) {
	connect_both();
	int host;
	char *own = a->memory;
	EXPECT(ncclBcast(own, 1, ncclInt32, 0, a->comm, on(b)->stream) == ncclInvalidUsage);
	on(a);
	void *wrong[] = {&host, b->memory, own + 1, own + COUNT * 8};
	for (int i = 0; i < 4; i++) EXPECT(ncclBcast(wrong[i], 1, ncclInt32, 0, a->comm, a->stream) == ncclInvalidArgument);
	EXPECT(ncclAllGather(own + 4, own, 1, ncclInt32, a->comm, a->stream) == ncclInvalidArgument);
	EXPECT(ncclBcast(own, 1, ncclInt32, 2, a->comm, a->stream) == ncclInvalidArgument);
}

static void duplicate_gpu_is_refused(void) {
	set_up(0);
	EXPECT(init_both() == ncclInvalidUsage && strstr(ncclGetLastError(NULL), "Duplicate GPU"));
}

static void other_version_is_refused(void) {
	OK(ncclGetUniqueId(&id));
	ncclUniqueId shared = id;
	struct rank *r = fork() ? a : b;
	if (r == b) setenv("MUSTER_DOUBLE_NCCL_VERSION", "22810", 1);
	set_up(1);
	EXPECT(ncclCommInitRank(&on(r)->comm, 2, shared, r - ranks) == ncclInvalidUsage && strstr(ncclGetLastError(NULL), "Mismatched NCCL version"));
	int status;
	if (r == a) EXPECT(wait(&status) > 0 && status == 0);
}

static void disagreement_hangs_until_abort(void) {
	connect_both();
	sum(a, 1), sum(b, 2);
	EXPECT(hangs(a) && hangs(b));
	abort_and_drain(a), abort_and_drain(b);
}

static void lost_peer_hangs_until_abort(void) {
	connect_both();
	abort_and_drain(b);
	sum(a, 1);
	EXPECT(hangs(a));
	abort_and_drain(a);
}

static void lost_peer_may_be_reported(void) {
	setenv("MUSTER_DOUBLE_REMOTE_ERRORS", "1", 1);
	connect_both();
	abort_and_drain(b);
	sum(a, 1);
	while (state(a) != ncclRemoteError) usleep(100);
	abort_and_drain(a);
}

static void freeing_an_operand_ends_the_process(void) {
	connect_both();
	sum(a, 1);
	if (!outcome(a)) cuMemFree((CUdeviceptr)a->memory);
}

static void use_after_abort_ends_the_process(void) {
	connect_both();
	abort_and_drain(a);
	state(a);
}

int main(void) {
	int failed = 0;
	RUN(arithmetic, 0);
	RUN(id_and_config_are_checked, 0);
	RUN(communicator_is_not_ready_until_polled, 0);
	RUN(first_launch_waits_for_peers, 0);
	RUN(kernels_keep_stream_order, 0);
	RUN(messages_of_a_group_take_turns, 0);
	RUN(groups_belong_to_threads, 0);
	RUN(failed_init_spoils_its_thread, SIGABRT);
	RUN(device_and_pointers_are_checked, 0);
	RUN(duplicate_gpu_is_refused, 0);
	RUN(other_version_is_refused, 0);
	RUN(disagreement_hangs_until_abort, 0);
	RUN(lost_peer_hangs_until_abort, 0);
	RUN(lost_peer_may_be_reported, 0);
	RUN(freeing_an_operand_ends_the_process, SIGABRT);
	RUN(use_after_abort_ends_the_process, SIGABRT);
	return failed != 0;
}
