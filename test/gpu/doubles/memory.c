// Allocations, pinned memory, and questions about addresses.
#include "double.h"

#include <sys/mman.h>
#include <unistd.h>

static size_t allocated[MAX_GPUS];

// scribble spoils both ends of memory whose contents are undefined. All of it would be slow under emulation.
static void scribble(const struct region *r) {
	size_t end = r->size < GRANULE ? r->size : GRANULE;
	memset(bytes_at(r->base), 0xdb, end);
	memset(bytes_at(r->base + r->size - end), 0xdb, end);
}

static int new_file(const char *name, size_t size) {
	int fd = memfd_create(name, MFD_CLOEXEC);
	if (fd < 0 || ftruncate(fd, size)) die("cannot make a file of %zu bytes: %m", size);
	return fd;
}

CUresult cuMemAlloc(CUdeviceptr *base, size_t size) {
	IN_CONTEXT;
	TRY(unsafe_in_capture());
	REQUIRE(size > 0, INVALID_VALUE);
	REQUIRE(size <= GPU_MEMORY - allocated[gpu], OUT_OF_MEMORY);
	int fd = new_file("libcuda-double", file_size(size));
	if (!(*base = place_file(size, fd))) die("cannot map %zu bytes: %m", size);
	allocated[gpu] += size;
	scribble(add_region((struct region){.base = *base, .size = size, .kind = ALLOCATED, .gpu = gpu, .fd = fd}));
	return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr base) {
	IN_CONTEXT;
	TRY(unsafe_in_capture());
	struct region *r = region_at(base);
	REQUIRE(r && r->kind == ALLOCATED && r->base == base, INVALID_VALUE);
	REQUIRE(r->gpu == gpu, INVALID_CONTEXT);
	if (r->exported) scribble(r);
	allocated[gpu] -= r->size;
	close(r->fd);
	remove_region(r, "cuMemFree");
	settle(gpu, "cuMemFree");
	return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *host, size_t size, unsigned flags) {
	IN_CONTEXT;
	TRY(unsafe_in_capture());
	CUdeviceptr base = (CUdeviceptr)host;
	REQUIRE(size > 0 && !is_device_address(base), INVALID_VALUE);
	REQUIRE(!msync((char *)host - base % PAGE, base % PAGE + size, MS_ASYNC), INVALID_VALUE); // Is all of it mapped?
	REQUIRE(!overlaps_region(base, size), HOST_MEMORY_ALREADY_REGISTERED);
	add_region((struct region){.base = base, .size = size, .kind = PINNED, .gpu = gpu, .portable = flags & CU_MEMHOSTREGISTER_PORTABLE});
	return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *host) {
	IN_CONTEXT;
	TRY(unsafe_in_capture());
	struct region *r = region_at((CUdeviceptr)host);
	REQUIRE(r && r->kind == PINNED && r->base == (CUdeviceptr)host, HOST_MEMORY_NOT_REGISTERED);
	remove_region(r, "cuMemHostUnregister");
	settle(gpu, "cuMemHostUnregister");
	return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *host, unsigned flags) {
	IN_CONTEXT;
	struct region *r = region_at((CUdeviceptr)host);
	REQUIRE(r && r->kind == PINNED && flags == 0, INVALID_VALUE);
	*address = (CUdeviceptr)host;
	return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr *base, size_t *size, CUdeviceptr address) {
	IN_CONTEXT;
	struct region *r = region_at(address);
	REQUIRE(r && r->kind != PINNED, NOT_FOUND);
	if (base) *base = r->base;
	if (size) *size = r->size;
	return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values, CUdeviceptr address) {
	IN_CONTEXT;
	struct region *r = region_at(address);
	for (unsigned i = 0; i < count; i++) {
		int *value = values[i];
		switch (attributes[i]) {
		case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: *value = !r ? 0 : r->kind == PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE; break;
		case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *value = r ? r->gpu : CU_DEVICE_INVALID; break;
		case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE: *value = r && r->kind == ALLOCATED; break;
		default: die("pointer attribute %d is not modelled", attributes[i]);
		}
	}
	return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute, CUdeviceptr address) {
	IN_CONTEXT;
	struct region *r = region_at(address);
	REQUIRE(r && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS && *(const unsigned *)value <= 1, INVALID_VALUE);
	REQUIRE(r->kind != MAPPED, NOT_SUPPORTED);
	return CUDA_SUCCESS;
}

// The descriptor has the right size, but is no dma-buf and holds none of the bytes: a NIC refuses it.
CUresult cuMemGetHandleForAddressRange(void *fd, CUdeviceptr base, size_t size, CUmemRangeHandleType type, unsigned long long flags) {
	IN_CONTEXT;
	REQUIRE(setting("MUSTER_DOUBLE_DMABUF", 1), NOT_SUPPORTED);
	REQUIRE(type == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD && flags == 0 && size > 0 && base % PAGE == 0 && size % PAGE == 0, INVALID_VALUE);
	for (size_t offset = 0; offset < size; offset += PAGE)
		REQUIRE(is_device_address(base + offset) && overlaps_region(base + offset, PAGE), INVALID_VALUE);
	*(int *)fd = new_file("libcuda-double-dma-buf", size);
	return CUDA_SUCCESS;
}
