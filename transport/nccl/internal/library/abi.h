// Our own declarations of the parts of libnccl.so.2 that we call, so that building
// needs no header of NVIDIA's. test/nccl/abi_check.c holds every line of them to nccl.h.
#ifndef MUSTER_NCCL_ABI_H
#define MUSTER_NCCL_ABI_H

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

typedef unsigned mn_result;

// Go keeps these as integers: its collector must not take them for its own pointers.
typedef uintptr_t mn_comm;
typedef uintptr_t mn_stream;
typedef uintptr_t mn_address;

typedef struct { char bytes[128]; } mn_id;

// The layout of 2.28. A library reads as much of it as it knows, and sets the rest itself.
typedef struct {
	size_t size;
	unsigned magic, version;
	int blocking, cluster_size, min_ctas, max_ctas;
	const char *net_name;
	int split_share, traffic_class;
	const char *name;
	int collnet, cta_policy, shrink_share, nvls_ctas, channels_per_peer, nvlink_centric;
} mn_config;

#define MN_UNSET INT_MIN
#define MN_NON_BLOCKING { \
	sizeof(mn_config), 0xcafebeef, 22800, 0, MN_UNSET, MN_UNSET, MN_UNSET, NULL, MN_UNSET, MN_UNSET, NULL, \
	MN_UNSET, MN_UNSET, MN_UNSET, MN_UNSET, MN_UNSET, MN_UNSET, \
}

// Each constant is MN_ and then NVIDIA's name for it.
#define MN_CONSTANTS(X) \
	X(ncclSuccess, 0) \
	X(ncclUnhandledCudaError, 1) \
	X(ncclSystemError, 2) \
	X(ncclInvalidArgument, 4) \
	X(ncclInvalidUsage, 5) \
	X(ncclRemoteError, 6) \
	X(ncclInProgress, 7) \
	X(ncclSum, 0) \
	X(ncclProd, 1) \
	X(ncclMax, 2) \
	X(ncclMin, 3) \
	X(ncclAvg, 4) \
	X(ncclInt8, 0) \
	X(ncclUint8, 1) \
	X(ncclInt32, 2) \
	X(ncclUint32, 3) \
	X(ncclInt64, 4) \
	X(ncclUint64, 5) \
	X(ncclFloat16, 6) \
	X(ncclFloat32, 7) \
	X(ncclFloat64, 8) \
	X(ncclBfloat16, 9) \
	X(ncclFloat8e4m3, 10) \
	X(ncclFloat8e5m2, 11)

#define MN_ENUMERATE(name, value) MN_##name = value,
enum { MN_CONSTANTS(MN_ENUMERATE) };

// Each function is what it returns, its name and its parameters. NCCL has had them all since 2.14.
#define MN_FUNCTIONS(X) \
	X(mn_result, ncclGetVersion, int *) \
	X(const char *, ncclGetErrorString, mn_result) \
	X(const char *, ncclGetLastError, mn_comm) \
	X(mn_result, ncclGetUniqueId, mn_id *) \
	X(mn_result, ncclCommInitRankConfig, mn_comm *, int, mn_id, int, mn_config *) \
	X(mn_result, ncclCommGetAsyncError, mn_comm, mn_result *) \
	X(mn_result, ncclCommFinalize, mn_comm) \
	X(mn_result, ncclCommDestroy, mn_comm) \
	X(mn_result, ncclCommAbort, mn_comm) \
	X(mn_result, ncclGroupStart, void) \
	X(mn_result, ncclGroupEnd, void) \
	X(mn_result, ncclBroadcast, mn_address, mn_address, size_t, unsigned, int, mn_comm, mn_stream) \
	X(mn_result, ncclAllReduce, mn_address, mn_address, size_t, unsigned, unsigned, mn_comm, mn_stream) \
	X(mn_result, ncclReduce, mn_address, mn_address, size_t, unsigned, unsigned, int, mn_comm, mn_stream) \
	X(mn_result, ncclAllGather, mn_address, mn_address, size_t, unsigned, mn_comm, mn_stream) \
	X(mn_result, ncclReduceScatter, mn_address, mn_address, size_t, unsigned, unsigned, mn_comm, mn_stream) \
	X(mn_result, ncclSend, mn_address, size_t, unsigned, int, mn_comm, mn_stream) \
	X(mn_result, ncclRecv, mn_address, size_t, unsigned, int, mn_comm, mn_stream)

#endif
