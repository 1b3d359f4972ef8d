// Start-up, devices, contexts and errors.
#include "double.h"

#include <stdarg.h>

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
struct tally muster_double_tally;

static bool started;
static int visible;

struct CUctx_st {
	int card;
	bool retained;
};
static struct CUctx_st contexts[MAX_GPUS];

// The stack is short so that a push that is never popped soon shows.
#define DEEPEST 4
static __thread CUcontext stack[DEEPEST];
static __thread int depth;

void die(const char *format, ...) {
	va_list arguments;
	va_start(arguments, format);
	fputs("libcuda test double: ", stderr);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	abort();
}

bool is_gpu(int ordinal) { return ordinal >= 0 && ordinal < visible; }

CUresult current_gpu(int *gpu) {
	REQUIRE(started, NOT_INITIALIZED);
	REQUIRE(depth > 0, INVALID_CONTEXT);
	*gpu = stack[depth - 1] - contexts;
	return CUDA_SUCCESS;
}

// card_named returns the card that an entry of CUDA_VISIBLE_DEVICES starts with, or -1.
static int card_named(const char *entry, size_t length) {
	for (int card = 0; card < installed_gpus(); card++) {
		char uuid[64];
		uuid_text(card, uuid, sizeof uuid);
		if ((length == 1 && *entry == '0' + card) || (length == strlen(uuid) && !strncmp(entry, uuid, length))) return card;
	}
	return -1;
}

static void find_visible(void) {
	const char *list = getenv("CUDA_VISIBLE_DEVICES");
	if (!list) list = "0,1,2,3,4,5,6,7";
	for (visible = 0; visible < MAX_GPUS; visible++) {
		size_t length = strcspn(list, ",");
		if ((contexts[visible].card = card_named(list, length)) < 0) return;
		list += length + (list[length] == ',');
	}
}

CUresult cuInit(unsigned flags) {
	LOCKED;
	REQUIRE(flags == 0, INVALID_VALUE);
	if (started) return CUDA_SUCCESS;
	find_visible();
	REQUIRE(visible > 0, NO_DEVICE);
	start_engine();
	started = true;
	return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(e) case CUDA_ERROR_##e: *name = "CUDA_ERROR_" #e; return CUDA_SUCCESS
	switch (error) {
		NAME(INVALID_VALUE);
		NAME(OUT_OF_MEMORY);
		NAME(NOT_INITIALIZED);
		NAME(NO_DEVICE);
		NAME(INVALID_DEVICE);
		NAME(INVALID_CONTEXT);
		NAME(MAP_FAILED);
		NAME(INVALID_HANDLE);
		NAME(NOT_FOUND);
		NAME(NOT_READY);
		NAME(HOST_MEMORY_ALREADY_REGISTERED);
		NAME(HOST_MEMORY_NOT_REGISTERED);
		NAME(NOT_SUPPORTED);
	default:
		*name = NULL;
		return CUDA_ERROR_INVALID_VALUE;
	}
}

#define ON_DEVICE(device) LOCKED; REQUIRE(started, NOT_INITIALIZED); REQUIRE(is_gpu(device), INVALID_DEVICE)

CUresult cuDeviceGetCount(int *count) {
	ON_DEVICE(0);
	*count = visible;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
	ON_DEVICE(ordinal);
	*device = ordinal;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
	ON_DEVICE(device);
	snprintf(name, size, MODEL);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
	ON_DEVICE(device);
	uuid_bytes(contexts[device].card, uuid->bytes);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device) {
	ON_DEVICE(device);
	snprintf(id, size, "0000:%02X:00.0", bus_of(contexts[device].card));
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
	ON_DEVICE(device);
	int other;
	switch (attribute) {
	case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: capability(value, &other); break;
	case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: capability(&other, value); break;
	case CU_DEVICE_ATTRIBUTE_MAX_PITCH: *value = INT32_MAX; break;
	case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED: *value = setting("MUSTER_DOUBLE_DMABUF", 1); break;
	default: die("device attribute %d is not modelled", attribute);
	}
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
	ON_DEVICE(device);
	*context = &contexts[device];
	contexts[device].retained = true;
	return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
	ON_DEVICE(0);
	REQUIRE(context >= contexts && context < contexts + visible && context->retained, INVALID_CONTEXT);
	if (depth == DEEPEST) die("a thread has pushed %d contexts and popped none", DEEPEST);
	stack[depth++] = context;
	return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
	IN_CONTEXT;
	depth--;
	if (context) *context = stack[depth];
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
	if (depth > 0) depth--;
	return context ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
	IN_CONTEXT;
	*device = gpu;
	return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
	ON_DEVICE(0);
	*context = depth ? stack[depth - 1] : NULL;
	return CUDA_SUCCESS;
}
