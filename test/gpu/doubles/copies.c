// Copies and fills are checked when they are queued, and done later.
#include "double.h"

// check_end checks one end of a copy, and notes whether it is host memory that is not pinned.
static CUresult check_end(int gpu, CUdeviceptr start, size_t extent, bool *pageable) {
	struct region *r = region_at(start);
	if (!r && !is_device_address(start)) {
		REQUIRE(start >= PAGE && start + extent > start && !overlaps_region(start, extent), INVALID_VALUE);
		*pageable = true;
		return CUDA_SUCCESS;
	}
	REQUIRE(spans(start, extent), INVALID_VALUE);
	bool shared = r->kind == ALLOCATED || r->kind == MAPPED || r->portable;
	REQUIRE(shared || r->gpu == gpu, INVALID_CONTEXT);
	return CUDA_SUCCESS;
}

static CUresult queue_copy(int gpu, CUstream stream, struct work w) {
	struct queue *q;
	TRY(find_stream(stream, gpu, &q));
	if (w.width == 0 || w.height == 0) return CUDA_SUCCESS;
	bool pageable = false;
	TRY(check_end(gpu, w.to, (w.height - 1) * w.to_pitch + w.width, &pageable));
	TRY(check_end(gpu, w.from, (w.height - 1) * w.from_pitch + w.width, &pageable));
	if (w.to < w.from + w.width && w.from < w.to + w.width) die("a copy of %zu bytes from %#llx to %#llx overlaps itself", w.width, w.from, w.to);
	submit(q, w);
	if (pageable) { // A driver cannot copy such memory in the background.
		struct fence *f = fence_after(q);
		pass(f);
		drop(f);
	}
	return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
	IN_CONTEXT;
	TRY(queue_copy(gpu, stream, (struct work){.kind = COPY, .to = to, .from = from, .width = size, .height = 1}));
	muster_double_tally.copies++;
	return CUDA_SUCCESS;
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *c, CUstream stream) {
	IN_CONTEXT;
	if (c->srcMemoryType != CU_MEMORYTYPE_UNIFIED || c->dstMemoryType != CU_MEMORYTYPE_UNIFIED || c->srcXInBytes || c->srcY || c->dstXInBytes || c->dstY)
		die("only 2D copies between unified addresses, with no offsets, are modelled");
	REQUIRE(c->srcPitch >= c->WidthInBytes && c->srcPitch <= INT32_MAX, INVALID_VALUE);
	REQUIRE(c->dstPitch >= c->WidthInBytes && c->dstPitch <= INT32_MAX, INVALID_VALUE);
	// Within a device, only pitches such as cuMemAllocPitch gives are promised to work.
	if (is_device_address(c->srcDevice) && is_device_address(c->dstDevice)) REQUIRE(c->srcPitch % 512 == 0 && c->dstPitch % 512 == 0, INVALID_VALUE);
	TRY(queue_copy(gpu, stream, (struct work){
		.kind = COPY, .to = c->dstDevice, .from = c->srcDevice,
		.width = c->WidthInBytes, .height = c->Height, .to_pitch = c->dstPitch, .from_pitch = c->srcPitch,
	}));
	muster_double_tally.copies_2d++;
	return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
	IN_CONTEXT;
	struct queue *q;
	TRY(find_stream(stream, gpu, &q));
	REQUIRE(is_device_address(to) && spans(to, size), INVALID_VALUE);
	REQUIRE(region_at(to)->gpu == gpu, INVALID_CONTEXT);
	submit(q, (struct work){.kind = FILL, .to = to, .width = size, .height = 1, .value = value});
	return CUDA_SUCCESS;
}
