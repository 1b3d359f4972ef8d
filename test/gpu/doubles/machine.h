// The machine that the TEST DOUBLES of libcuda and NVML both pretend to be.
// ../README.md lists the switches.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MODEL "Muster test double (no GPU)"
#define MAX_GPUS 8
#define GPU_MEMORY (16ULL << 30)

static inline long setting(const char *name, long otherwise) {
	const char *text = getenv(name);
	return text && *text ? atol(text) : otherwise;
}

static inline int installed_gpus(void) {
	// A worker does not inherit the switches. It finds whichever GPUs its node has given it.
	long count = setting("MUSTER_DOUBLE_GPUS", getenv("MUSTER_GPUS") ? MAX_GPUS : 2);
	return count < 0 ? 0 : count > MAX_GPUS ? MAX_GPUS : count;
}

static inline void capability(int *major, int *minor) {
	const char *text = getenv("MUSTER_DOUBLE_CAPABILITY");
	*major = 9, *minor = 0;
	if (text) sscanf(text, "%d.%d", major, minor);
}

static inline int bus_of(int card) { return 0x1b + 0x20 * card; }

// The two forms of a UUID are spelt apart, so that code that converts one can be held to the other.
static inline void uuid_bytes(int card, char bytes[16]) {
	memcpy(bytes, "\xd0\x0b\x1e\x00\x01\x23\x45\x67\x89\xab\xcd\xef\x00\x00\x00", 15);
	bytes[15] = card;
}

static inline void uuid_text(int card, char *text, size_t size) { snprintf(text, size, "GPU-d00b1e00-0123-4567-89ab-cdef000000%02x", card); }
