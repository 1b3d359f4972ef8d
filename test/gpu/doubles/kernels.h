// What the TEST DOUBLE of libcuda offers to the doubles of libraries that launch
// kernels. A thread of theirs does a kernel's work, while its stream waits.
#pragma once

#include <cuda.h>

struct kernel;

struct operand {
	CUdeviceptr base;
	size_t size;
};

// muster_double_bytes is where a kernel on the current GPU finds a range, or NULL if it would fault.
char *muster_double_bytes(struct operand);
// muster_double_launch queues a kernel, whose operands are in use until it ends.
CUresult muster_double_launch(struct kernel **, CUstream, const struct operand *, size_t count);
// muster_double_begin returns when the stream has reached the kernel.
void muster_double_begin(struct kernel *);
// muster_double_end lets the stream go on, and frees the kernel.
void muster_double_end(struct kernel *);
