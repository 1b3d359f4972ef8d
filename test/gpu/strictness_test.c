// Each test makes a mistake that a GPU would punish, and wants the double to do so too.
#include "expect.h"

#include <errno.h>
#include <sys/uio.h>

#define SIZE (4 << 20)

static CUcontext contexts[2];
static CUdeviceptr memory;
static CUstream stream;
static CUevent event;
static struct {
	char bytes[SIZE];
	uint32_t gate;
} host;

#define HOST ((CUdeviceptr)host.bytes)

static void set_up(void) {
	OK(cuInit(0));
	for (int gpu = 0; gpu < 2; gpu++) OK(cuDevicePrimaryCtxRetain(&contexts[gpu], gpu));
	OK(cuCtxPushCurrent(contexts[0]));
	OK(cuMemAlloc(&memory, SIZE));
	OK(cuMemHostRegister(&host, sizeof host, 0));
	OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	OK(cuEventCreate(&event, 0));
}

static void hold(void) { OK(cuStreamWaitValue32(stream, (CUdeviceptr)&host.gate, 1, CU_STREAM_WAIT_VALUE_EQ)); }

static void *release(void *nothing) {
	__atomic_store_n(&host.gate, 1, __ATOMIC_RELEASE);
	return nothing;
}

static void the_host_faults_on_device_memory(void) {
	set_up();
	(void)*(volatile char *)memory;
}

static void system_calls_refuse_device_memory(void) {
	set_up();
	struct iovec device = {(void *)memory, 1}, plain = {host.bytes, 1};
	int ends[2];
	OK(pipe(ends));
	EXPECT(writev(ends[1], &device, 1) < 0 && errno == EFAULT);
	EXPECT(writev(ends[1], &plain, 1) == 1);
	EXPECT(readv(ends[0], &device, 1) < 0 && errno == EFAULT);
	EXPECT(process_vm_readv(getpid(), &plain, 1, &device, 1, 0) < 0);
}

static void copies_are_late(void) {
	setenv("MUSTER_DOUBLE_LATENCY_US", "1000000000", 1);
	set_up();
	OK(cuMemcpyAsync(HOST, memory, SIZE, stream));
	OK(cuEventRecord(event, stream));
	usleep(20000);
	EXPECT(cuEventQuery(event) == CUDA_ERROR_NOT_READY && host.bytes[0] == 0);
}

static void streams_keep_their_order_and_wait_for_events(void) {
	set_up();
	CUstream other;
	OK(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
	hold();
	for (int value = 1; value <= 50; value++) OK(cuMemsetD8Async(memory, value, 1, stream));
	OK(cuEventRecord(event, stream));
	OK(cuStreamWaitEvent(other, event, 0));
	OK(cuMemcpyAsync(HOST, memory, 2, other));
	usleep(20000);
	release(NULL);
	OK(cuStreamSynchronize(other));
	EXPECT(host.bytes[0] == 50);
	EXPECT(host.bytes[1] != 0); // New memory is not zeros.
}

static void *allocate_here(void *nothing) {
	EXPECT(cuMemAlloc(&memory, 1) == CUDA_ERROR_INVALID_CONTEXT);
	return nothing;
}

static void a_context_is_current_on_one_thread(void) {
	EXPECT(cuMemAlloc(&memory, 1) == CUDA_ERROR_NOT_INITIALIZED);
	set_up();
	pthread_t thread;
	OK(pthread_create(&thread, NULL, allocate_here, NULL));
	OK(pthread_join(thread, NULL));
	OK(cuCtxPopCurrent(NULL));
	allocate_here(NULL);
}

static void another_context_is_refused(void) {
	set_up();
	OK(cuCtxPushCurrent(contexts[1]));
	EXPECT(cuMemcpyAsync(memory, memory + 8, 8, stream) == CUDA_ERROR_INVALID_HANDLE);
	EXPECT(cuEventRecord(event, CU_STREAM_LEGACY) == CUDA_ERROR_INVALID_HANDLE);
	EXPECT(cuMemcpyAsync(HOST, memory, 8, CU_STREAM_LEGACY) == CUDA_ERROR_INVALID_CONTEXT); // It is not portable.
	EXPECT(cuMemFree(memory) == CUDA_ERROR_INVALID_CONTEXT);
}

static void what_has_ended_is_refused(void) {
	set_up();
	CUdeviceptr freed = memory;
	CUevent destroyed = event;
	OK(cuMemFree(memory));
	OK(cuMemAlloc(&memory, SIZE));
	EXPECT(cuMemcpyAsync(HOST, freed, 1, stream) == CUDA_ERROR_INVALID_VALUE);
	EXPECT(cuMemFree(freed) == CUDA_ERROR_INVALID_VALUE);
	OK(cuEventDestroy(event));
	OK(cuEventCreate(&event, 0));
	EXPECT(cuEventQuery(destroyed) == CUDA_ERROR_INVALID_HANDLE && cuStreamWaitEvent(stream, destroyed, 0) == CUDA_ERROR_INVALID_HANDLE);
	OK(cuStreamDestroy(stream));
	EXPECT(cuMemcpyAsync(HOST, memory, 1, stream) == CUDA_ERROR_INVALID_HANDLE);
}

static void a_copy_stays_within_its_memory(void) {
	set_up();
	CUdeviceptr next;
	OK(cuMemAlloc(&next, SIZE));
	EXPECT(next == memory + SIZE);
	EXPECT(cuMemcpyAsync(HOST, next - 1, 2, stream) == CUDA_ERROR_INVALID_VALUE);
	EXPECT(cuMemcpyAsync(HOST + sizeof host - 1, memory, 2, stream) == CUDA_ERROR_INVALID_VALUE);
	CUDA_MEMCPY2D rows = {
		.srcMemoryType = CU_MEMORYTYPE_UNIFIED, .srcDevice = memory, .srcPitch = SIZE / 2,
		.dstMemoryType = CU_MEMORYTYPE_UNIFIED, .dstDevice = HOST, .dstPitch = 1, .WidthInBytes = 1, .Height = 2,
	};
	OK(cuMemcpy2DAsync(&rows, stream));
	rows.Height++;
	EXPECT(cuMemcpy2DAsync(&rows, stream) == CUDA_ERROR_INVALID_VALUE);
}

static void queue_a_held_copy(void) {
	set_up();
	hold();
	OK(cuMemcpyAsync(HOST, memory, 1, stream));
	alarm(10); // Before the double would call it a hang.
}

static void freeing_under_a_copy_is_fatal(void) {
	queue_a_held_copy();
	cuMemFree(memory);
}

static void unpinning_under_a_copy_is_fatal(void) {
	queue_a_held_copy();
	cuMemHostUnregister(&host);
}

static void *release_soon(void *nothing) {
	usleep(20000);
	return release(nothing);
}

static void freeing_waits_for_other_work(void) {
	set_up();
	hold();
	OK(cuEventRecord(event, stream));
	pthread_t thread;
	OK(pthread_create(&thread, NULL, release_soon, NULL));
	OK(cuMemFree(memory));
	OK(cuEventQuery(event));
}

int main(void) {
	int failed = 0;
	RUN(the_host_faults_on_device_memory, SIGSEGV);
	RUN(system_calls_refuse_device_memory, 0);
	RUN(copies_are_late, 0);
	RUN(streams_keep_their_order_and_wait_for_events, 0);
	RUN(a_context_is_current_on_one_thread, 0);
	RUN(another_context_is_refused, 0);
	RUN(what_has_ended_is_refused, 0);
	RUN(a_copy_stays_within_its_memory, 0);
	RUN(freeing_under_a_copy_is_fatal, SIGABRT);
	RUN(unpinning_under_a_copy_is_fatal, SIGABRT);
	RUN(freeing_waits_for_other_work, 0);
	return failed != 0;
}
