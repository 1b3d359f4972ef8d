// Memory from cuMemCreate, which is mapped piece by piece and has no IPC handle.
#include "double.h"

// A backing serves one mapping, since nothing here maps memory twice.
struct backing {
	size_t size;
	int gpu;
};

static bool is_on_gpu(const CUmemAllocationProp *p) {
	return p->type == CU_MEM_ALLOCATION_TYPE_PINNED && p->location.type == CU_MEM_LOCATION_TYPE_DEVICE && is_gpu(p->location.id);
}

static bool is_whole(size_t size) { return size > 0 && size % GRANULE == 0; }

static struct region *mapping(CUdeviceptr base, size_t size) {
	struct region *r = region_at(base);
	return r && r->kind == MAPPED && r->base == base && r->size == size ? r : NULL;
}

CUresult cuMemGetAllocationGranularity(size_t *granule, const CUmemAllocationProp *p, CUmemAllocationGranularity_flags option) {
	IN_CONTEXT;
	REQUIRE(is_on_gpu(p) && option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED, INVALID_VALUE);
	*granule = GRANULE;
	return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *base, size_t size, size_t alignment, CUdeviceptr wanted, unsigned long long flags) {
	IN_CONTEXT;
	REQUIRE(is_whole(size) && alignment <= GRANULE && wanted == 0 && flags == 0, INVALID_VALUE);
	REQUIRE(*base = reserve(size, GRANULE), OUT_OF_MEMORY);
	return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr base, size_t size) {
	IN_CONTEXT;
	REQUIRE(is_device_address(base) && is_whole(size) && !overlaps_region(base, size), INVALID_VALUE);
	return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *p, unsigned long long flags) {
	IN_CONTEXT;
	REQUIRE(is_whole(size) && is_on_gpu(p) && flags == 0, INVALID_VALUE);
	REQUIRE(size <= GPU_MEMORY, OUT_OF_MEMORY);
	struct backing *b = malloc(sizeof *b);
	*b = (struct backing){size, p->location.id};
	*handle = (uintptr_t)b;
	return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
	IN_CONTEXT;
	free((struct backing *)handle);
	return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr base, size_t size, size_t offset, CUmemGenericAllocationHandle handle, unsigned long long flags) {
	IN_CONTEXT;
	struct backing *b = (struct backing *)handle;
	REQUIRE(is_device_address(base) && base % GRANULE == 0 && !overlaps_region(base, size), INVALID_VALUE);
	REQUIRE(size == b->size && offset == 0 && flags == 0, INVALID_VALUE);
	REQUIRE(back(base, size, -1), OUT_OF_MEMORY);
	memset(bytes_at(base), 0xdb, PAGE);
	add_region((struct region){.base = base, .size = size, .kind = MAPPED, .gpu = b->gpu});
	return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr base, size_t size, const CUmemAccessDesc *access, size_t count) {
	IN_CONTEXT;
	struct region *r = mapping(base, size);
	REQUIRE(r && count == 1 && access->location.type == CU_MEM_LOCATION_TYPE_DEVICE && access->location.id == r->gpu, INVALID_VALUE);
	r->accessible = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
	return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr base, size_t size) {
	IN_CONTEXT;
	struct region *r = mapping(base, size);
	REQUIRE(r, INVALID_VALUE);
	remove_region(r, "cuMemUnmap");
	return CUDA_SUCCESS;
}
