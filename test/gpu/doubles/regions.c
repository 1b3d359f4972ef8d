// Device addresses lie in an arena that nothing may touch, so the host faults on
// them and system calls refuse them. Their bytes lie at the same offsets in a
// second arena. No address is used twice, so a stale one never finds memory.
#include "double.h"

#include <sys/mman.h>

#define ARENA (1ULL << 40)
#define EMPTY (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

static CUdeviceptr arena, unused;

// The regions, host ones too, in order of address.
static struct region **regions;
static size_t count;

CUdeviceptr reserve(size_t size, size_t alignment) {
	if (!arena) {
		void *both = mmap(NULL, 2 * ARENA, PROT_NONE, EMPTY, -1, 0);
		if (both == MAP_FAILED) die("cannot reserve addresses: %m");
		unused = arena = (CUdeviceptr)both;
	}
	CUdeviceptr base = ROUND_UP(unused, alignment);
	if (size > ARENA || base + size > arena + ARENA) return 0;
	unused = base + size;
	return base;
}

bool is_device_address(CUdeviceptr address) { return arena && address - arena < ARENA; }

char *bytes_at(CUdeviceptr address) { return (char *)(is_device_address(address) ? address + ARENA : address); }

static bool remap(CUdeviceptr base, size_t size, int protection, int flags, int fd) {
	size_t skew = base % PAGE;
	return mmap(bytes_at(base - skew), skew + size, protection, flags | MAP_FIXED, fd, 0) != MAP_FAILED;
}

bool back(CUdeviceptr base, size_t size, int fd) { return remap(base, size, PROT_READ | PROT_WRITE, fd < 0 ? EMPTY : MAP_SHARED, fd); }

// As on a GPU, large allocations may touch each other, and small ones do not start on a page.
static size_t skew_for(size_t size) { return size < GRANULE / 2 ? 512 : 0; }

size_t file_size(size_t size) { return skew_for(size) + size; }

CUdeviceptr place_file(size_t size, int fd) {
	size_t skew = skew_for(size);
	CUdeviceptr start = reserve(skew + size, skew ? PAGE : GRANULE);
	return start && back(start + skew, size, fd) ? start + skew : 0;
}

// first_past returns the index of the first region that ends after an address.
static size_t first_past(CUdeviceptr address) {
	size_t low = 0, high = count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (regions[middle]->base + regions[middle]->size > address) high = middle;
		else low = middle + 1;
	}
	return low;
}

struct region *add_region(struct region r) {
	size_t i = first_past(r.base);
	regions = reallocarray(regions, count + 1, sizeof *regions);
	memmove(regions + i + 1, regions + i, (count++ - i) * sizeof *regions);
	regions[i] = malloc(sizeof r);
	*regions[i] = r;
	return regions[i];
}

bool overlaps_region(CUdeviceptr base, size_t size) {
	size_t i = first_past(base);
	return i < count && regions[i]->base < base + size;
}

struct region *region_at(CUdeviceptr address) { return overlaps_region(address, 1) ? regions[first_past(address)] : NULL; }

struct region *imported_region(int gpu, uint64_t inode) {
	for (size_t i = 0; i < count; i++)
		if (regions[i]->kind == IMPORTED && regions[i]->gpu == gpu && regions[i]->inode == inode) return regions[i];
	return NULL;
}

bool spans(CUdeviceptr base, size_t size) {
	struct region *r = region_at(base);
	if (r && r->kind != MAPPED) return size <= r->base + r->size - base;
	for (; r && r->kind == MAPPED && r->accessible; r = region_at(r->base + r->size))
		if (size <= r->base + r->size - base) return true;
	return false;
}

void remove_region(struct region *r, const char *call) {
	if (in_use(r->base, r->size)) die("%s of %#llx while a queued copy still uses it", call, r->base);
	if (r->kind != PINNED) remap(r->base, r->size, PROT_NONE, EMPTY, -1);
	size_t i = first_past(r->base);
	memmove(regions + i, regions + i + 1, (--count - i) * sizeof *regions);
	free(r);
}
