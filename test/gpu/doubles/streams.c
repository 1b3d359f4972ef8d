// Streams and events. A handle is a number that is never used again, so a stale one is always refused.
#include "double.h"

struct event {
	int gpu;
	bool sleeps;
	struct fence *fence; // NULL until it is recorded.
};

struct table {
	uintptr_t first;
	void **objects;
	size_t count, room;
};

static struct table streams = {.first = 0x57ULL << 56}, events = {.first = 0xe7ULL << 56};
static struct queue legacy[MAX_GPUS];

static void *enter(struct table *t, void *object) {
	if (t->count == t->room) t->objects = reallocarray(t->objects, t->room = 2 * t->room + 64, sizeof object);
	t->objects[t->count] = object;
	return (void *)(t->first + t->count++);
}

static void *look_up(struct table *t, void *handle) {
	size_t i = (uintptr_t)handle - t->first;
	return i < t->count ? t->objects[i] : NULL;
}

static void forget(struct table *t, void *handle) { t->objects[(uintptr_t)handle - t->first] = NULL; }

CUresult find_stream(CUstream handle, int gpu, struct queue **q) {
	legacy[gpu].gpu = gpu;
	*q = !handle || handle == CU_STREAM_LEGACY ? &legacy[gpu] : look_up(&streams, handle);
	REQUIRE(*q && (*q)->gpu == gpu, INVALID_HANDLE);
	return CUDA_SUCCESS;
}

#define STREAM(q, handle) struct queue *q; TRY(find_stream(handle, gpu, &q))
#define EVENT(e, handle) struct event *e = look_up(&events, handle); REQUIRE(e && e->gpu == gpu, INVALID_HANDLE)

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
	IN_CONTEXT;
	if (flags != CU_STREAM_NON_BLOCKING) die("streams that wait for the default stream are not modelled");
	struct queue *q = calloc(1, sizeof *q);
	q->gpu = gpu;
	*handle = enter(&streams, q);
	return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream handle) {
	IN_CONTEXT;
	STREAM(q, handle);
	REQUIRE(q != &legacy[gpu], INVALID_HANDLE);
	forget(&streams, handle);
	q->destroyed = true;
	if (!q->first) free(q);
	return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream handle) {
	IN_CONTEXT;
	TRY(unsafe_in_capture());
	STREAM(q, handle);
	muster_double_tally.spinning_waits++;
	struct fence *f = fence_after(q);
	pass(f);
	drop(f);
	return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
	IN_CONTEXT;
	STREAM(q, stream);
	struct event *e = look_up(&events, event); // That of any GPU will do.
	REQUIRE(e, INVALID_HANDLE);
	REQUIRE(flags == 0, INVALID_VALUE);
	if (e->fence && !e->fence->passed) submit(q, (struct work){.kind = AWAIT, .fence = e->fence});
	return CUDA_SUCCESS;
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr word, cuuint32_t value, unsigned flags) {
	IN_CONTEXT;
	STREAM(q, stream);
	REQUIRE(flags == CU_STREAM_WAIT_VALUE_EQ && word % sizeof value == 0 && spans(word, sizeof value), INVALID_VALUE);
	submit(q, (struct work){.kind = AWAIT_VALUE, .from = word, .width = sizeof value, .height = 1, .value = value});
	return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *handle, unsigned flags) {
	IN_CONTEXT;
	REQUIRE(!(flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)), INVALID_VALUE);
	struct event *e = malloc(sizeof *e);
	*e = (struct event){.gpu = gpu, .sleeps = flags & CU_EVENT_BLOCKING_SYNC};
	*handle = enter(&events, e);
	return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent handle) {
	IN_CONTEXT;
	EVENT(e, handle);
	forget(&events, handle);
	drop(e->fence);
	free(e);
	return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
	IN_CONTEXT;
	EVENT(e, event);
	STREAM(q, stream);
	drop(e->fence);
	e->fence = fence_after(q);
	return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent handle) {
	IN_CONTEXT;
	TRY(unsafe_in_capture());
	EVENT(e, handle);
	muster_double_tally.queries++;
	REQUIRE(!e->fence || e->fence->passed, NOT_READY);
	return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent handle) {
	IN_CONTEXT;
	TRY(unsafe_in_capture());
	EVENT(e, handle);
	muster_double_tally.spinning_waits += !e->sleeps;
	if (e->fence) pass(e->fence);
	return CUDA_SUCCESS;
}
