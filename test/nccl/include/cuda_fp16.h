// nccl.h includes this, and uses none of it. See cuda_runtime.h.
