// A kernel is two fences on its stream: see kernels.h.
#include "double.h"

struct kernel {
	struct fence *reached, *ended;
};

char *muster_double_bytes(struct operand o) {
	LOCKED;
	int gpu;
	if (current_gpu(&gpu) || !spans(o.base, o.size)) return NULL;
	struct region *r = region_at(o.base);
	return r->gpu == gpu || r->portable ? bytes_at(o.base) : NULL;
}

CUresult muster_double_launch(struct kernel **kernel, CUstream stream, const struct operand *operands, size_t count) {
	IN_CONTEXT;
	struct queue *q;
	TRY(find_stream(stream, gpu, &q));
	static char nowhere;
	submit(q, (struct work){.kind = FILL, .to = (CUdeviceptr)&nowhere, .height = 1}); // It starts late, like a copy.
	struct kernel *k = *kernel = malloc(sizeof *k);
	k->reached = fence_after(q);
	k->ended = malloc(sizeof *k->ended);
	*k->ended = (struct fence){.holders = 1};
	submit(q, (struct work){.kind = AWAIT, .fence = k->ended});
	for (size_t i = 0; i < count; i++)
		submit(q, (struct work){.kind = AWAIT, .fence = k->ended, .to = operands[i].base, .width = operands[i].size, .height = 1});
	return CUDA_SUCCESS;
}

void muster_double_begin(struct kernel *k) {
	LOCKED;
	pass(k->reached);
}

void muster_double_end(struct kernel *k) {
	LOCKED;
	open_fence(k->ended);
	drop(k->reached);
	drop(k->ended);
	free(k);
}
