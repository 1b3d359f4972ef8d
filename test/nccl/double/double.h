// A TEST DOUBLE of libnccl.so.2, on the double of libcuda. It really moves the bytes
// between processes, and is as strict as NCCL's documentation allows. ../README.md says how.
#pragma once

#define _GNU_SOURCE
#include <netinet/in.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

#pragma GCC visibility push(default)
#include <nccl.h>

#include "../../gpu/doubles/kernels.h"
#pragma GCC visibility pop

#include "../../gpu/doubles/machine.h"

#define TRY(call) do { ncclResult_t failure = (call); if (failure) return failure; } while (0)
#define REQUIRE(condition, result, ...) do { if (!(condition)) return warn(result, __VA_ARGS__); } while (0)

// errors.c

// warn sets the last error, and returns result.
ncclResult_t warn(ncclResult_t result, const char *format, ...) __attribute__((format(printf, 2, 3)));
// die ends the process for what would corrupt memory on a GPU, where no call would report it.
_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
int version(void);
// spawn starts a thread that takes none of the process's signals.
pthread_t spawn(void *(*run)(void *), void *argument);

// communicator.c

// Each pair of ranks has a socket for its collectives, and one for each direction of its messages.
enum lane { COLLECTIVES, SENDS, RECEIVES, LANES };

struct link {
	int fd;
	bool used;
};

struct ncclComm {
	int rank, size, device;
	CUcontext context;
	CUdeviceptr buffers; // Freeing them waits for the whole GPU, as NCCL's do.
	bool blocking, finalized, freed;
	ncclUniqueId id;
	struct link (*links)[LANES]; // By peer.

	_Atomic ncclResult_t state;
	bool unconfirmed; // The caller has been told ncclInProgress, and nothing since.
	atomic_bool entered;
	int aborted; // An eventfd, which is readable from then on.

	// Each is the latest of its kind, or 0.
	pthread_t job, kernel;
};

// ENTER holds a communicator to the end of the block, and dies if another thread does, or it is freed.
ncclComm_t enter(ncclComm_t);
static inline void leave(ncclComm_t *comm) { (*comm)->entered = false; }
#define ENTER(comm) \
	REQUIRE(comm, ncclInvalidArgument, "%s : comm argument is NULL", __func__); \
	__attribute__((cleanup(leave))) ncclComm_t entered = enter(comm)

// check_ready refuses a communicator that has failed, or has not been seen to finish its last job.
ncclResult_t check_ready(ncclComm_t);
// perform runs a job at once on a blocking communicator, and otherwise in the background.
ncclResult_t perform(ncclComm_t, ncclResult_t (*job)(ncclComm_t, void *), void *argument);

// bootstrap.c

ncclResult_t check_id(const ncclUniqueId *);
ncclResult_t meet(ncclComm_t, void *);

// wire.c

// A transfer is what one operation sends on a socket, and what it receives there. Each is a header and then data.
struct transfer {
	int fd;
	struct run {
		char *start;
		size_t size;
	} out[2], in[2];
	// expected, if set, is what in[0] must come to hold.
	const void *expected;
	struct transfer *next; // On the same socket.
};

// move makes transfers, those on one socket in order. If a peer is gone or disagrees, it
// waits for the abort. The communicator may be NULL, and then it fails at once.
ncclResult_t move(ncclComm_t, struct transfer *, size_t count);
ncclResult_t put(ncclComm_t, int fd, const void *, size_t);
ncclResult_t get(ncclComm_t, int fd, void *, size_t);
// await waits until a descriptor is readable, which -1 never is. It fails on an abort.
ncclResult_t await(ncclComm_t, int fd);

// calls.c and kernel.c

enum function { BROADCAST, ALL_REDUCE, REDUCE, ALL_GATHER, REDUCE_SCATTER, SEND, RECEIVE };

struct call {
	enum function function;
	struct operand from, to; // One that this rank does not use is empty.
	size_t bytes;            // Of one rank's share.
	ncclDataType_t type;
	ncclRedOp_t op;
	int rank; // The root or the peer.
};

struct batch {
	ncclComm_t comm;
	cudaStream_t stream;
	struct call *calls;
	size_t count;
};

extern __thread int group_depth;

// launch connects what a batch is the first to use, and queues its kernel. It frees the batch.
ncclResult_t launch(ncclComm_t, void *batch);

// reduce.c

size_t width_of(ncclDataType_t);
// reduce combines the ranks' arrays in rank order. The result may be one of them.
void reduce(char *result, char *const *arrays, int ranks, size_t bytes, ncclDataType_t, ncclRedOp_t);
