// This program compiles, and exits with 0, only if the binding's own declarations agree with NVIDIA's header.
#include <nccl.h>
#include <string.h>

#include "../../transport/nccl/internal/library/abi.h"

#define SAME_CONSTANT(name, value) _Static_assert(name == value, #name);
MN_CONSTANTS(SAME_CONSTANT)

#define SAME_SHAPE(ours, theirs) _Static_assert(sizeof(ours) == sizeof(theirs) && _Alignof(ours) == _Alignof(theirs), #theirs)
SAME_SHAPE(mn_comm, ncclComm_t);
SAME_SHAPE(mn_stream, cudaStream_t);
SAME_SHAPE(mn_address, void *);
SAME_SHAPE(mn_id, ncclUniqueId);
SAME_SHAPE(mn_config, ncclConfig_t);
_Static_assert(offsetof(mn_config, blocking) == offsetof(ncclConfig_t, blocking), "blocking");

// From here on our names stand for NVIDIA's types, and each of our functions must have the type of theirs.
// An enumeration is compatible with unsigned. A buffer is const if it is the first of two, or is sent.
#define mn_comm ncclComm_t
#define mn_stream cudaStream_t
#define mn_id ncclUniqueId
#define mn_config ncclConfig_t
#define mn_address void *
#define HAS_TYPE(name, ...) __builtin_types_compatible_p(__typeof__(name), __VA_ARGS__)
#define SAME_FUNCTION(result, name, ...) _Static_assert(HAS_TYPE(name, result(__VA_ARGS__)) || HAS_TYPE(name, result(CONST_FIRST(__VA_ARGS__))), #name);
#define CONST_FIRST(first, ...) __typeof__(__builtin_choose_expr(__builtin_types_compatible_p(first, void *), (const void *)0, 0)) __VA_OPT__(,) __VA_ARGS__
MN_FUNCTIONS(SAME_FUNCTION)
#undef mn_config

int main(void) {
	mn_config ours = MN_NON_BLOCKING;
	ncclConfig_t theirs = NCCL_CONFIG_INITIALIZER;
	theirs.version -= NCCL_PATCH;
	theirs.blocking = 0;
	return memcmp(&ours, &theirs, sizeof ours) != 0;
}
