// All that nccl.h takes from the CUDA runtime's headers, so that no toolkit is needed.
#pragma once

#include <stddef.h>

typedef struct CUstream_st *cudaStream_t;
