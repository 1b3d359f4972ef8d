// The life of a communicator.
#include "double.h"

#include <sys/eventfd.h>

// A job in the background starts this late, so that a caller who does not wait for it is found out.
#define JOB_DELAY_US 100

ncclComm_t enter(ncclComm_t comm) {
	if (comm->freed) die("a communicator is used after it was destroyed or aborted");
	if (atomic_exchange(&comm->entered, true)) die("two threads use one communicator at once");
	return comm;
}

ncclResult_t check_ready(ncclComm_t comm) {
	REQUIRE(!comm->unconfirmed, ncclInvalidArgument, "a communicator is used before ncclCommGetAsyncError has said that it is ready");
	return comm->state;
}

static void join(pthread_t *thread) {
	if (*thread) pthread_join(*thread, NULL);
	*thread = 0;
}

struct job {
	ncclComm_t comm;
	ncclResult_t (*run)(ncclComm_t, void *);
	void *argument;
};

static void *run_job(void *argument) {
	struct job job = *(struct job *)argument;
	free(argument);
	usleep(JOB_DELAY_US);
	cuCtxSetCurrent(job.comm->context);
	ncclResult_t result = job.run(job.comm, job.argument), running = ncclInProgress;
	atomic_compare_exchange_strong(&job.comm->state, &running, result); // A kernel may have failed first.
	return NULL;
}

ncclResult_t perform(ncclComm_t comm, ncclResult_t (*run)(ncclComm_t, void *), void *argument) {
	if (comm->blocking) return run(comm, argument);
	join(&comm->job);
	struct job *job = malloc(sizeof *job);
	*job = (struct job){comm, run, argument};
	comm->state = ncclInProgress;
	comm->unconfirmed = true;
	comm->job = spawn(run_job, job);
	return ncclInProgress;
}

static ncclResult_t check_config(const ncclConfig_t *config) {
	REQUIRE(config->magic == 0xcafebeef, ncclInvalidArgument, "the config does not come from NCCL_CONFIG_INITIALIZER");
	REQUIRE(config->size == sizeof *config && config->version / 100 == NCCL_VERSION_CODE / 100, ncclInvalidArgument,
		"a config of %zu bytes is not that of version %u", config->size, config->version);
	REQUIRE(config->blocking == NCCL_CONFIG_UNDEF_INT || config->blocking == 0 || config->blocking == 1, ncclInvalidArgument,
		"the config's blocking is %d", config->blocking);
	ncclConfig_t unset = NCCL_CONFIG_INITIALIZER;
	size_t rest = offsetof(ncclConfig_t, cgaClusterSize);
	REQUIRE(!memcmp((const char *)config + rest, (char *)&unset + rest, sizeof unset - rest), ncclInvalidArgument,
		"the config sets more than blocking, which is not modelled; a field that is unset holds INT_MIN or NULL");
	return ncclSuccess;
}

static ncclResult_t start(ncclComm_t *result, int size, const ncclUniqueId *id, int rank, const ncclConfig_t *config, int device) {
	REQUIRE(result, ncclInvalidArgument, "newcomm argument is NULL");
	*result = NULL;
	REQUIRE(rank >= 0 && rank < size, ncclInvalidArgument, "there is no rank %d of %d", rank, size);
	if (config) TRY(check_config(config));
	TRY(check_id(id));
	ncclComm_t comm = *result = calloc(1, sizeof *comm);
	comm->rank = rank, comm->size = size, comm->device = device, comm->id = *id;
	comm->blocking = setting("NCCL_COMM_BLOCKING", !config || config->blocking);
	comm->aborted = eventfd(0, EFD_CLOEXEC);
	comm->links = calloc(size, sizeof *comm->links);
	for (int peer = 0; peer < size; peer++)
		for (int lane = 0; lane < LANES; lane++) comm->links[peer][lane].fd = -1;
	REQUIRE(!cuCtxGetCurrent(&comm->context) && !cuMemAlloc(&comm->buffers, 1), ncclUnhandledCudaError, "cannot allocate on the GPU");
	return perform(comm, meet, NULL);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int size, ncclUniqueId id, int rank, ncclConfig_t *config) {
	if (group_depth > 0) die("a communicator is made within a group, which is not modelled; an init that failed on this thread leaves one open");
	int device;
	if (cuCtxGetDevice(&device)) {
		group_depth++; // As the real library does.
		return warn(ncclUnhandledCudaError, "the thread has no current GPU");
	}
	return start(comm, size, &id, rank, config, device);
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id, int rank) { return ncclCommInitRankConfig(comm, size, id, rank, NULL); }

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state) {
	ENTER(comm);
	REQUIRE(state, ncclInvalidArgument, "asyncError argument is NULL");
	if ((*state = comm->state) != ncclInProgress) comm->unconfirmed = false;
	return ncclSuccess;
}

#define GETTER(name, field) \
	ncclResult_t name(const ncclComm_t comm, int *value) { \
		ENTER(comm); \
		TRY(check_ready(comm)); \
		*value = comm->field; \
		return ncclSuccess; \
	}
GETTER(ncclCommCount, size)
GETTER(ncclCommUserRank, rank)
GETTER(ncclCommCuDevice, device)

static ncclResult_t flush(ncclComm_t comm, void *nothing) {
	join(&comm->kernel);
	return (void)nothing, ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
	if (!comm) return ncclSuccess;
	ENTER(comm);
	TRY(check_ready(comm));
	REQUIRE(!comm->finalized, ncclInvalidArgument, "a communicator is finalized twice");
	comm->finalized = true;
	return perform(comm, flush, NULL);
}

// reclaim keeps the structure itself, so that later use is found out.
static ncclResult_t reclaim(ncclComm_t comm) {
	join(&comm->job);
	join(&comm->kernel);
	for (int peer = 0; peer < comm->size; peer++)
		for (int lane = 0; lane < LANES; lane++) close(comm->links[peer][lane].fd);
	free(comm->links);
	close(comm->aborted);
	cuCtxPushCurrent(comm->context);
	cuMemFree(comm->buffers);
	cuCtxPopCurrent(NULL);
	comm->freed = true;
	return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
	if (!comm) return ncclSuccess;
	ENTER(comm);
	TRY(check_ready(comm));
	return reclaim(comm);
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
	if (!comm) return ncclSuccess;
	ENTER(comm);
	eventfd_write(comm->aborted, 1);
	return reclaim(comm);
}
