// This file compiles only if the binding's own declarations agree with NVIDIA's header.
#include <cuda.h>

#include "../../internal/cuda/internal/driver/abi.h"

#define SAME_CONSTANT(name, value) _Static_assert(name == value, #name);
MU_CONSTANTS(SAME_CONSTANT)

#define SAME_SIZE(ours, theirs) _Static_assert(sizeof(ours) == sizeof(theirs) && _Alignof(ours) == _Alignof(theirs), #theirs)
#define SAME_FIELD(ours, our, theirs, their) \
	_Static_assert(offsetof(ours, our) == offsetof(theirs, their) && sizeof(((ours *)0)->our) == sizeof(((theirs *)0)->their), #theirs "." #their)

SAME_SIZE(mu_context, CUcontext);
SAME_SIZE(mu_stream, CUstream);
SAME_SIZE(mu_event, CUevent);
SAME_SIZE(mu_uuid, CUuuid);
SAME_SIZE(mu_ipc_handle, CUipcMemHandle);

#define SAME_ROWS(our, their) \
	SAME_FIELD(mu_copy_2d, our.x, CUDA_MEMCPY2D, their##XInBytes); \
	SAME_FIELD(mu_copy_2d, our.y, CUDA_MEMCPY2D, their##Y); \
	SAME_FIELD(mu_copy_2d, our.type, CUDA_MEMCPY2D, their##MemoryType); \
	SAME_FIELD(mu_copy_2d, our.host, CUDA_MEMCPY2D, their##Host); \
	SAME_FIELD(mu_copy_2d, our.address, CUDA_MEMCPY2D, their##Device); \
	SAME_FIELD(mu_copy_2d, our.array, CUDA_MEMCPY2D, their##Array); \
	SAME_FIELD(mu_copy_2d, our.pitch, CUDA_MEMCPY2D, their##Pitch)
SAME_SIZE(mu_copy_2d, CUDA_MEMCPY2D);
SAME_ROWS(from, src);
SAME_ROWS(to, dst);
SAME_FIELD(mu_copy_2d, width, CUDA_MEMCPY2D, WidthInBytes);
SAME_FIELD(mu_copy_2d, height, CUDA_MEMCPY2D, Height);

SAME_SIZE(mu_location, CUmemLocation);
SAME_FIELD(mu_location, type, CUmemLocation, type);
SAME_FIELD(mu_location, ordinal, CUmemLocation, id);

SAME_SIZE(mu_backing, CUmemAllocationProp);
SAME_FIELD(mu_backing, type, CUmemAllocationProp, type);
SAME_FIELD(mu_backing, handle_types, CUmemAllocationProp, requestedHandleTypes);
SAME_FIELD(mu_backing, location, CUmemAllocationProp, location);
SAME_FIELD(mu_backing, windows, CUmemAllocationProp, win32HandleMetaData);
SAME_FIELD(mu_backing, flags, CUmemAllocationProp, allocFlags);

SAME_SIZE(mu_access, CUmemAccessDesc);
SAME_FIELD(mu_access, location, CUmemAccessDesc, location);
SAME_FIELD(mu_access, flags, CUmemAccessDesc, flags);

// With the layouts shown to be equal, NVIDIA's types can stand in for ours in the signatures.
#define mu_context CUcontext
#define mu_stream CUstream
#define mu_event CUevent
#define mu_uuid CUuuid
#define mu_ipc_handle CUipcMemHandle
#define mu_copy_2d CUDA_MEMCPY2D
#define mu_backing CUmemAllocationProp
#define mu_access CUmemAccessDesc

// The header's macros turn a function's name into that of its current symbol.
#define QUOTE(name) #name
#define SAME_FUNCTION(name, suffix, ...) \
	_Static_assert(__builtin_strcmp(QUOTE(name), #name suffix) == 0, "the symbol of " #name); \
	_Static_assert(__builtin_types_compatible_p(__typeof__(name), mu_result(__VA_ARGS__)), "the signature of " #name);
MU_REQUIRED(SAME_FUNCTION)
MU_OPTIONAL(SAME_FUNCTION)
