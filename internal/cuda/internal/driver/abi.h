// Our own declarations of the parts of libcuda.so.1 that we call, so that
// building needs no CUDA toolkit. test/gpu/abi_check.c holds every line of
// them to NVIDIA's header.
#ifndef MUSTER_CUDA_ABI_H
#define MUSTER_CUDA_ABI_H

#include <stddef.h>
#include <stdint.h>

typedef unsigned mu_result;
typedef unsigned long long mu_address;

// Handles are integers here, since some of them, such as the default stream, point at nothing.
typedef uintptr_t mu_context;
typedef uintptr_t mu_stream;
typedef uintptr_t mu_event;

typedef struct { char bytes[16]; } mu_uuid;
typedef struct { char bytes[64]; } mu_ipc_handle;

typedef struct {
	size_t x, y;
	unsigned type;
	const void *host;
	mu_address address;
	void *array;
	size_t pitch;
} mu_rows;

typedef struct {
	mu_rows from, to;
	size_t width, height;
} mu_copy_2d;

typedef struct {
	unsigned type;
	int ordinal;
} mu_location;

typedef struct {
	unsigned type, handle_types;
	mu_location location;
	void *windows;
	unsigned char flags[8];
} mu_backing;

typedef struct {
	mu_location location;
	unsigned flags;
} mu_access;

// Each constant is MU_ and then NVIDIA's name for it.
#define MU_CONSTANTS(X) \
	X(CUDA_SUCCESS, 0) \
	X(CUDA_ERROR_INVALID_VALUE, 1) \
	X(CUDA_ERROR_OUT_OF_MEMORY, 2) \
	X(CUDA_ERROR_STUB_LIBRARY, 34) \
	X(CUDA_ERROR_DEVICE_UNAVAILABLE, 46) \
	X(CUDA_ERROR_NO_DEVICE, 100) \
	X(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, 217) \
	X(CUDA_ERROR_INVALID_HANDLE, 400) \
	X(CUDA_ERROR_NOT_READY, 600) \
	X(CUDA_ERROR_ILLEGAL_ADDRESS, 700) \
	X(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712) \
	X(CUDA_ERROR_NOT_SUPPORTED, 801) \
	X(CUDA_ERROR_SYSTEM_NOT_READY, 802) \
	X(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803) \
	X(CU_DEVICE_ATTRIBUTE_MAX_PITCH, 11) \
	X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
	X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
	X(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, 124) \
	X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2) \
	X(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, 6) \
	X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9) \
	X(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, 10) \
	X(CU_MEMORYTYPE_DEVICE, 2) \
	X(CU_MEMORYTYPE_UNIFIED, 4) \
	X(CU_MEMHOSTREGISTER_PORTABLE, 1) \
	X(CU_STREAM_NON_BLOCKING, 1) \
	X(CU_STREAM_CAPTURE_MODE_RELAXED, 2) \
	X(CU_STREAM_WAIT_VALUE_EQ, 1) \
	X(CU_EVENT_BLOCKING_SYNC, 1) \
	X(CU_EVENT_DISABLE_TIMING, 2) \
	X(CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1) \
	X(CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 1) \
	X(CU_MEM_ALLOCATION_TYPE_PINNED, 1) \
	X(CU_MEM_LOCATION_TYPE_DEVICE, 1) \
	X(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3)

#define MU_ENUMERATE(name, value) MU_##name = value,
enum { MU_CONSTANTS(MU_ENUMERATE) };

// Each function is its name, the suffix of its symbol, and its parameters.
// Every driver since CUDA 11.4 has these.
#define MU_REQUIRED(X) \
	X(cuInit, "", unsigned) \
	X(cuGetErrorName, "", mu_result, const char **) \
	X(cuDeviceGetCount, "", int *) \
	X(cuDeviceGet, "", int *, int) \
	X(cuDeviceGetName, "", char *, int, int) \
	X(cuDeviceGetUuid_v2, "", mu_uuid *, int) \
	X(cuDeviceGetPCIBusId, "", char *, int, int) \
	X(cuDeviceGetAttribute, "", int *, unsigned, int) \
	X(cuDevicePrimaryCtxRetain, "", mu_context *, int) \
	X(cuCtxPushCurrent, "_v2", mu_context) \
	X(cuCtxPopCurrent, "_v2", mu_context *) \
	X(cuThreadExchangeStreamCaptureMode, "", unsigned *) \
	X(cuMemAlloc, "_v2", mu_address *, size_t) \
	X(cuMemFree, "_v2", mu_address) \
	X(cuMemGetAddressRange, "_v2", mu_address *, size_t *, mu_address) \
	X(cuPointerGetAttributes, "", unsigned, unsigned *, void **, mu_address) \
	X(cuPointerSetAttribute, "", const void *, unsigned, mu_address) \
	X(cuMemHostRegister, "_v2", void *, size_t, unsigned) \
	X(cuMemHostUnregister, "", void *) \
	X(cuMemsetD8Async, "", mu_address, unsigned char, size_t, mu_stream) \
	X(cuMemcpyAsync, "", mu_address, mu_address, size_t, mu_stream) \
	X(cuMemcpy2DAsync, "_v2", const mu_copy_2d *, mu_stream) \
	X(cuStreamCreate, "", mu_stream *, unsigned) \
	X(cuStreamDestroy, "_v2", mu_stream) \
	X(cuStreamSynchronize, "", mu_stream) \
	X(cuStreamWaitEvent, "", mu_stream, mu_event, unsigned) \
	X(cuEventCreate, "", mu_event *, unsigned) \
	X(cuEventDestroy, "_v2", mu_event) \
	X(cuEventRecord, "", mu_event, mu_stream) \
	X(cuEventQuery, "", mu_event) \
	X(cuEventSynchronize, "", mu_event) \
	X(cuIpcGetMemHandle, "", mu_ipc_handle *, mu_address) \
	X(cuIpcOpenMemHandle, "_v2", mu_address *, mu_ipc_handle, unsigned) \
	X(cuIpcCloseMemHandle, "", mu_address) \
	X(cuMemHostGetDevicePointer, "_v2", mu_address *, void *, unsigned) \
	X(cuMemGetAllocationGranularity, "", size_t *, const mu_backing *, unsigned) \
	X(cuMemAddressReserve, "", mu_address *, size_t, size_t, mu_address, unsigned long long) \
	X(cuMemAddressFree, "", mu_address, size_t) \
	X(cuMemCreate, "", unsigned long long *, size_t, const mu_backing *, unsigned long long) \
	X(cuMemRelease, "", unsigned long long) \
	X(cuMemMap, "", mu_address, size_t, size_t, unsigned long long, unsigned long long) \
	X(cuMemUnmap, "", mu_address, size_t) \
	X(cuMemSetAccess, "", mu_address, size_t, const mu_access *, size_t)

// These came with CUDA 11.7.
#define MU_OPTIONAL(X) \
	X(cuMemGetHandleForAddressRange, "", void *, mu_address, size_t, unsigned, unsigned long long) \
	X(cuStreamWaitValue32, "_v2", mu_stream, mu_address, uint32_t, unsigned)

#endif
