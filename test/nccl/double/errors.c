// Errors, the version, and threads.
#include "double.h"

#include <signal.h>
#include <stdarg.h>

static char last_error[1024];

ncclResult_t warn(ncclResult_t result, const char *format, ...) {
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(last_error, sizeof last_error - 1, format, arguments);
	va_end(arguments);
	if (getenv("NCCL_DEBUG")) fprintf(stderr, "libnccl test double: %s\n", last_error);
	return result;
}

void die(const char *format, ...) {
	va_list arguments;
	va_start(arguments, format);
	fputs("libnccl test double: ", stderr);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	abort();
}

const char *ncclGetLastError(ncclComm_t comm) { return (void)comm, last_error; }

const char *ncclGetErrorString(ncclResult_t result) {
	switch (result) {
	case ncclSuccess: return "no error";
	case ncclUnhandledCudaError: return "unhandled cuda error";
	case ncclSystemError: return "unhandled system error";
	case ncclInternalError: return "internal error";
	case ncclInvalidArgument: return "invalid argument";
	case ncclInvalidUsage: return "invalid usage";
	case ncclRemoteError: return "remote error";
	case ncclInProgress: return "NCCL operation in progress";
	default: return "unknown result code";
	}
}

int version(void) { return setting("MUSTER_DOUBLE_NCCL_VERSION", NCCL_VERSION_CODE); }

ncclResult_t ncclGetVersion(int *code) {
	REQUIRE(code, ncclInvalidArgument, "version argument is NULL");
	*code = version();
	return ncclSuccess;
}

pthread_t spawn(void *(*run)(void *), void *argument) {
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_t thread;
	if (pthread_create(&thread, NULL, run, argument)) die("cannot start a thread");
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return thread;
}
