// A TEST DOUBLE of libcuda.so.1. It runs no kernels, and is as strict as
// NVIDIA's documentation allows a driver to be. ../README.md says how.
#pragma once

#define _GNU_SOURCE
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(default)
#include <cuda.h>

#include "kernels.h"

// Tallies of calls that are right but may be wasteful.
extern struct tally {
	long copies, copies_2d, queries, spinning_waits;
} muster_double_tally;
#pragma GCC visibility pop

#include "machine.h"

#define PAGE 4096UL
#define GRANULE (2UL << 20)
#define ROUND_UP(n, unit) (((n) + (unit) - 1) / (unit) * (unit))

#define REQUIRE(condition, error) do { if (!(condition)) return CUDA_ERROR_##error; } while (0)
#define TRY(call) do { CUresult failure = (call); if (failure) return failure; } while (0)

// One lock guards everything. LOCKED holds it to the end of the block.
extern pthread_mutex_t lock;
static inline void unlock(int *held) { (void)held, pthread_mutex_unlock(&lock); }
#define LOCKED __attribute__((cleanup(unlock))) int held = pthread_mutex_lock(&lock)

// IN_CONTEXT locks, and sets gpu to the ordinal of the thread's current context.
#define IN_CONTEXT LOCKED; int gpu; TRY(current_gpu(&gpu))
CUresult current_gpu(int *gpu);
bool is_gpu(int ordinal);

// die ends the process for what would corrupt memory or hang on a GPU, where no call would report it.
_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

// regions.c: what lies at each address.

enum kind { ALLOCATED, MAPPED, IMPORTED, PINNED };

struct region {
	CUdeviceptr base;
	size_t size;
	enum kind kind;
	int gpu;
	int fd;          // ALLOCATED: the file that holds the bytes.
	bool exported;   // ALLOCATED
	bool accessible; // MAPPED: cuMemSetAccess has been called.
	bool portable;   // PINNED
	uint64_t inode;  // IMPORTED: that of the exporter's file.
	int opens;       // IMPORTED
};

// reserve returns device addresses that have never been used, or 0.
CUdeviceptr reserve(size_t size, size_t alignment);
bool is_device_address(CUdeviceptr);
// bytes_at is where the double itself can touch what an address stands for.
char *bytes_at(CUdeviceptr);
// back puts a file behind the pages of a range, or private memory if fd is -1.
bool back(CUdeviceptr base, size_t size, int fd);
// place_file reserves addresses for size bytes and backs them, or returns 0.
CUdeviceptr place_file(size_t size, int fd);
// file_size is how long the file of an allocation is.
size_t file_size(size_t size);

struct region *add_region(struct region);
struct region *region_at(CUdeviceptr);
struct region *imported_region(int gpu, uint64_t inode);
bool overlaps_region(CUdeviceptr base, size_t size);
// spans reports whether a range is within one region, or within mappings that follow each other.
bool spans(CUdeviceptr base, size_t size);
// remove_region dies if queued work still uses the region.
void remove_region(struct region *, const char *call);

// engine.c: queued work.

// A fence is the moment at which a stream reaches a point.
struct fence {
	bool passed;
	int holders;
};

struct work {
	struct work *next;
	enum { COPY, FILL, SIGNAL, AWAIT, AWAIT_VALUE } kind;
	int64_t due;
	bool stalled;
	CUdeviceptr to, from;
	size_t width, height, to_pitch, from_pitch;
	uint32_t value;
	struct fence *fence;
};

struct queue {
	struct queue *next_busy;
	struct work *first, *last;
	int gpu;
	bool destroyed;
};

void start_engine(void);
void submit(struct queue *, struct work);
// fence_after returns a fence behind the work queued so far, which the caller must drop.
struct fence *fence_after(struct queue *);
void drop(struct fence *);
// open_fence passes a fence that no stream signals.
void open_fence(struct fence *);
// These two let go of the lock while they wait.
void pass(struct fence *);
void settle(int gpu, const char *call);
bool in_use(CUdeviceptr base, size_t size);

// capture.c: a call that allocates, frees, waits or asks what is done fails while a graph is captured, and ruins that.
CUresult unsafe_in_capture(void);

// streams.c
CUresult find_stream(CUstream, int gpu, struct queue **);
