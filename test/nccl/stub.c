// A TEST DOUBLE of NVIDIA's stub of libcuda.so.1, for machines that cannot install that. Every call says that it is a stub.
#include "../../internal/cuda/internal/driver/abi.h"

#define REFUSE(name, suffix, ...) \
	mu_result name(__VA_ARGS__) __asm__(#name suffix) __attribute__((alias("refuse")));
#pragma GCC diagnostic ignored "-Wattribute-alias"

static mu_result refuse(void) { return MU_CUDA_ERROR_STUB_LIBRARY; }

MU_REQUIRED(REFUSE)
// The CUDA runtime within NCCL calls these, and real_check.c the last.
REFUSE(cuDriverGetVersion, "", int *)
REFUSE(cuGetProcAddress, "_v2", const char *, void **, int, uint64_t, void *)
REFUSE(cuGetErrorString, "", mu_result, const char **)
