//go:build linux && cgo

#include "calls.h"

#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

#define DECLARE(name, suffix, ...) static mu_result (*name)(__VA_ARGS__);
MU_REQUIRED(DECLARE)
MU_OPTIONAL(DECLARE)

// TRY returns a failure to the caller.
#define TRY(call) do { mu_result failure = (call); if (failure) return failure; } while (0)

// WITHIN is the result of a call that is made while a context is current.
//
// A framework may be capturing a graph on another thread. Unless this thread is in the relaxed
// mode, even a query of an event then fails, and ruins that capture. Nothing here is part of a graph.
#define WITHIN(context, call) ({ \
	mu_result outcome = cuCtxPushCurrent(context); \
	if (!outcome) { \
		mu_context popped; \
		unsigned mode = MU_CU_STREAM_CAPTURE_MODE_RELAXED; \
		cuThreadExchangeStreamCaptureMode(&mode); \
		outcome = (call); \
		cuThreadExchangeStreamCaptureMode(&mode); \
		cuCtxPopCurrent(&popped); \
	} \
	outcome; \
})

// YIELD returns what a call, made while a context is current, leaves in out.
#define YIELD(type, context, call) \
	type out = 0; \
	mu_result result = WITHIN(context, call); \
	return (mu_value){result, out}

void mu_load(char *why, size_t size) {
	void *library = dlopen("libcuda.so.1", RTLD_NOW);
	if (!library) {
		snprintf(why, size, "%s", dlerror());
		return;
	}
#define FIND(name, suffix, ...) name = dlsym(library, #name suffix);
#define DEMAND(name, suffix, ...) if (!name) snprintf(why, size, "libcuda.so.1 has no " #name suffix);
	MU_REQUIRED(FIND)
	MU_OPTIONAL(FIND)
	MU_REQUIRED(DEMAND)
}

const char *mu_error_name(mu_result result) {
	const char *name = NULL;
	cuGetErrorName(result, &name);
	return name;
}

mu_value mu_count(void) {
	int count = 0;
	mu_result result = cuInit(0);
	if (!result) result = cuDeviceGetCount(&count);
	return (mu_value){result, count};
}

int mu_has_dma_buf(int ordinal) {
	int device, has;
	return cuMemGetHandleForAddressRange && !cuDeviceGet(&device, ordinal) &&
		!cuDeviceGetAttribute(&has, MU_CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, device) && has;
}

static mu_result describe(mu_device *d, int ordinal) {
	int device;
	TRY(cuDeviceGet(&device, ordinal));
	TRY(cuDeviceGetName(d->name, sizeof d->name - 1, device));
	TRY(cuDeviceGetPCIBusId(d->bus, sizeof d->bus - 1, device));
	TRY(cuDeviceGetUuid_v2(&d->uuid, device));
	TRY(cuDeviceGetAttribute(&d->major, MU_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
	TRY(cuDeviceGetAttribute(&d->minor, MU_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
	TRY(cuDeviceGetAttribute(&d->max_pitch, MU_CU_DEVICE_ATTRIBUTE_MAX_PITCH, device));
	d->dma_buf = mu_has_dma_buf(ordinal);
	return cuDevicePrimaryCtxRetain(&d->context, device);
}

mu_device mu_open(int ordinal) {
	mu_device d = {0};
	d.result = describe(&d, ordinal);
	return d;
}

mu_result mu_enter(mu_context c) {
	TRY(cuCtxPushCurrent(c));
	return cuThreadExchangeStreamCaptureMode(&(unsigned){MU_CU_STREAM_CAPTURE_MODE_RELAXED});
}

mu_value mu_alloc(mu_context c, size_t size) { YIELD(mu_address, c, cuMemAlloc(&out, size)); }

mu_result mu_free(mu_context c, mu_address base) { return WITHIN(c, cuMemFree(base)); }

static mu_result locate(mu_place *p, mu_address address) {
	unsigned type = 0;
	unsigned asked[] = {MU_CU_POINTER_ATTRIBUTE_MEMORY_TYPE, MU_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, MU_CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE};
	void *answers[] = {&type, &p->ordinal, &p->exportable};
	TRY(cuPointerGetAttributes(3, asked, answers, address));
	// Addresses that are reserved but not mapped have no range, whatever their type.
	p->on_device = type == MU_CU_MEMORYTYPE_DEVICE && !cuMemGetAddressRange(&p->base, &p->size, address);
	return MU_CUDA_SUCCESS;
}

mu_place mu_locate(mu_context c, mu_address address) {
	mu_place p = {0};
	p.result = WITHIN(c, locate(&p, address));
	return p;
}

mu_result mu_pin(mu_context c, uintptr_t host, size_t size) {
	return WITHIN(c, cuMemHostRegister((void *)host, size, MU_CU_MEMHOSTREGISTER_PORTABLE));
}

mu_result mu_unpin(mu_context c, uintptr_t host) { return WITHIN(c, cuMemHostUnregister((void *)host)); }

mu_result mu_sync_memops(mu_context c, mu_address address) {
	unsigned on = 1;
	return WITHIN(c, cuPointerSetAttribute(&on, MU_CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address));
}

mu_value mu_dma_buf(mu_context c, mu_address address, size_t size) {
	if (!cuMemGetHandleForAddressRange) return (mu_value){MU_CUDA_ERROR_NOT_SUPPORTED, 0};
	YIELD(int, c, cuMemGetHandleForAddressRange(&out, address, size, MU_CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0));
}

mu_result mu_ipc_export(mu_context c, mu_address base, mu_ipc_handle *handle) { return WITHIN(c, cuIpcGetMemHandle(handle, base)); }

mu_value mu_ipc_open(mu_context c, const mu_ipc_handle *handle) {
	YIELD(mu_address, c, cuIpcOpenMemHandle(&out, *handle, MU_CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
}

mu_result mu_ipc_close(mu_context c, mu_address base) { return WITHIN(c, cuIpcCloseMemHandle(base)); }

mu_value mu_stream_create(mu_context c) { YIELD(mu_stream, c, cuStreamCreate(&out, MU_CU_STREAM_NON_BLOCKING)); }

mu_result mu_stream_destroy(mu_context c, mu_stream s) { return WITHIN(c, cuStreamDestroy(s)); }

mu_result mu_stream_await(mu_context c, mu_stream s, mu_event e) { return WITHIN(c, cuStreamWaitEvent(s, e, 0)); }

mu_result mu_zero(mu_context c, mu_stream s, mu_address address, size_t size) { return WITHIN(c, cuMemsetD8Async(address, 0, size, s)); }

// run_length counts the copies at the head of a list that are rows of one 2D copy.
static size_t run_length(const mu_copy *c, size_t count, size_t max_pitch) {
	if (count < 2) return 1;
	size_t width = c->size, to = c[1].to - c->to, from = c[1].from - c->from;
	if (to < width || to > max_pitch || from < width || from > max_pitch) return 1;
	size_t n = 1;
	while (n < count && c[n].size == c->size && c[n].to - c[n - 1].to == to && c[n].from - c[n - 1].from == from) n++;
	// Any two copies have a stride, but seldom because they share allocations.
	return n == 2 && (to != width || from != width) ? 1 : n;
}

static mu_result queue_run(mu_stream s, const mu_copy *c, size_t rows) {
	mu_copy_2d run = {
		.from = {.type = MU_CU_MEMORYTYPE_UNIFIED, .address = c->from, .pitch = c[1].from - c->from},
		.to = {.type = MU_CU_MEMORYTYPE_UNIFIED, .address = c->to, .pitch = c[1].to - c->to},
		.width = c->size,
		.height = rows,
	};
	if (run.from.pitch == run.width && run.to.pitch == run.width) return cuMemcpyAsync(c->to, c->from, run.width * rows, s);
	return cuMemcpy2DAsync(&run, s);
}

static mu_result queue(mu_stream s, const mu_copy *c, size_t count, size_t max_pitch) {
	for (size_t n; count > 0; c += n, count -= n) {
		n = run_length(c, count, max_pitch);
		if (c->size == 0) continue;
		// The driver refuses a run that crosses allocations, and may refuse a pitch. Its rows then go singly.
		mu_result result = n > 1 ? queue_run(s, c, n) : MU_CUDA_ERROR_INVALID_VALUE;
		if (result != MU_CUDA_ERROR_INVALID_VALUE) TRY(result);
		else for (size_t i = 0; i < n; i++) TRY(cuMemcpyAsync(c[i].to, c[i].from, c[i].size, s));
	}
	return MU_CUDA_SUCCESS;
}

mu_result mu_queue(mu_context c, mu_stream s, const mu_copy *copies, size_t count, size_t max_pitch) {
	return WITHIN(c, queue(s, copies, count, max_pitch));
}

static int64_t nanoseconds(void) {
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

// drain polls for about as long as waking from sleep would take, and then
// sleeps on the event. Waiting on the stream itself would spin throughout.
static mu_result drain(mu_stream s, mu_event e) {
	mu_result result = cuEventRecord(e, s);
	if (result) {
		cuStreamSynchronize(s);
		return result;
	}
	for (int64_t end = nanoseconds() + 20000; (result = cuEventQuery(e)) == MU_CUDA_ERROR_NOT_READY;)
		if (nanoseconds() > end) return cuEventSynchronize(e);
	return result;
}

mu_result mu_drain(mu_context c, mu_stream s, mu_event e) { return WITHIN(c, drain(s, e)); }

mu_value mu_event_create(mu_context c) { YIELD(mu_event, c, cuEventCreate(&out, MU_CU_EVENT_BLOCKING_SYNC | MU_CU_EVENT_DISABLE_TIMING)); }

mu_result mu_event_destroy(mu_context c, mu_event e) { return WITHIN(c, cuEventDestroy(e)); }

mu_result mu_event_record(mu_context c, mu_event e, mu_stream s) { return WITHIN(c, cuEventRecord(e, s)); }

mu_result mu_event_query(mu_context c, mu_event e) { return WITHIN(c, cuEventQuery(e)); }

static mu_result hold(mu_stream s, uintptr_t flag) {
	if (!cuStreamWaitValue32) return MU_CUDA_ERROR_NOT_SUPPORTED;
	mu_address address;
	TRY(cuMemHostGetDevicePointer(&address, (void *)flag, 0));
	return cuStreamWaitValue32(s, address, 1, MU_CU_STREAM_WAIT_VALUE_EQ);
}

mu_result mu_stream_hold(mu_context c, mu_stream s, uintptr_t flag) { return WITHIN(c, hold(s, flag)); }

static mu_backing backing_on(int ordinal) {
	return (mu_backing){.type = MU_CU_MEM_ALLOCATION_TYPE_PINNED, .location = {MU_CU_MEM_LOCATION_TYPE_DEVICE, ordinal}};
}

mu_value mu_granule(mu_context c, int ordinal) {
	mu_backing backing = backing_on(ordinal);
	YIELD(size_t, c, cuMemGetAllocationGranularity(&out, &backing, 0));
}

mu_value mu_reserve(mu_context c, size_t size) { YIELD(mu_address, c, cuMemAddressReserve(&out, size, 0, 0, 0)); }

mu_result mu_unreserve(mu_context c, mu_address base, size_t size) { return WITHIN(c, cuMemAddressFree(base, size)); }

static mu_result map(int ordinal, mu_address address, size_t size) {
	mu_backing backing = backing_on(ordinal);
	unsigned long long memory;
	TRY(cuMemCreate(&memory, size, &backing, 0));
	mu_result result = cuMemMap(address, size, 0, memory, 0);
	cuMemRelease(memory); // The mapping keeps it.
	TRY(result);
	return cuMemSetAccess(address, size, &(mu_access){backing.location, MU_CU_MEM_ACCESS_FLAGS_PROT_READWRITE}, 1);
}

mu_result mu_map(mu_context c, int ordinal, mu_address address, size_t size) { return WITHIN(c, map(ordinal, address, size)); }

mu_result mu_unmap(mu_context c, mu_address address, size_t size) { return WITHIN(c, cuMemUnmap(address, size)); }
