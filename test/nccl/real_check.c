// What the real library and the stub of the driver answer to calls that Muster's bindings
// do not make. The rest is in transport/nccl/internal/library/real_test.go.
#include "../gpu/expect.h"

#include <nccl.h>

static void blocking_init_fails(void) {
	setenv("NCCL_SOCKET_IFNAME", "lo", 1);
	ncclUniqueId id;
	ncclComm_t comm = NULL;
	OK(ncclGetUniqueId(&id));
	EXPECT(ncclCommInitRank(&comm, 1, id, 0) == ncclUnhandledCudaError && !comm && strstr(ncclGetLastError(NULL), "stub"));
}

static void stub_has_no_version_and_no_texts(void) {
	int version;
	const char *text = NULL;
	EXPECT(cuInit(0) == CUDA_ERROR_STUB_LIBRARY && cuDriverGetVersion(&version) == CUDA_ERROR_STUB_LIBRARY);
	EXPECT(cuGetErrorString(CUDA_ERROR_STUB_LIBRARY, &text) == CUDA_ERROR_STUB_LIBRARY && !text);
}

int main(void) {
	int failed = 0;
	RUN(blocking_init_fails, 0);
	RUN(stub_has_no_version_and_no_texts, 0);
	return failed != 0;
}
