//go:build linux && cgo

#include "calls.h"

#include <dlfcn.h>
#include <stdio.h>

void mn_load(mn_library *l, const char *path, char *why, size_t size) {
	void *library = dlopen(path, RTLD_NOW);
	if (!library) {
		snprintf(why, size, "%s", dlerror());
		return;
	}
#define FIND(result, name, ...) if (!(l->name = dlsym(library, #name)) && !*why) snprintf(why, size, "%s has no " #name, path);
	MN_FUNCTIONS(FIND)
}

mn_result mn_version(const mn_library *l, int *version) { return l->ncclGetVersion(version); }

const char *mn_error_string(const mn_library *l, mn_result result) { return l->ncclGetErrorString(result); }

const char *mn_last_error(const mn_library *l) { return l->ncclGetLastError(0); }

mn_result mn_unique_id(const mn_library *l, mn_id *id) { return l->ncclGetUniqueId(id); }

mn_result mn_init(const mn_library *l, mn_comm *comm, int size, const mn_id *id, int rank) {
	return l->ncclCommInitRankConfig(comm, size, *id, rank, &(mn_config)MN_NON_BLOCKING);
}

mn_result mn_state(const mn_library *l, mn_comm comm) {
	mn_result state = MN_ncclSuccess, result = l->ncclCommGetAsyncError(comm, &state);
	return result ? result : state;
}

mn_result mn_finalize(const mn_library *l, mn_comm comm) { return l->ncclCommFinalize(comm); }

mn_result mn_destroy(const mn_library *l, mn_comm comm) { return l->ncclCommDestroy(comm); }

mn_result mn_abort(const mn_library *l, mn_comm comm) { return l->ncclCommAbort(comm); }

mn_result mn_group_start(const mn_library *l) { return l->ncclGroupStart(); }

mn_result mn_group_end(const mn_library *l) { return l->ncclGroupEnd(); }

mn_result mn_queue(const mn_library *l, mn_comm comm, mn_stream stream, mn_call c) {
	switch (c.function) {
	case MN_BROADCAST: return l->ncclBroadcast(c.from, c.to, c.count, c.type, c.rank, comm, stream);
	case MN_ALL_REDUCE: return l->ncclAllReduce(c.from, c.to, c.count, c.type, c.op, comm, stream);
	case MN_REDUCE: return l->ncclReduce(c.from, c.to, c.count, c.type, c.op, c.rank, comm, stream);
	case MN_ALL_GATHER: return l->ncclAllGather(c.from, c.to, c.count, c.type, comm, stream);
	case MN_REDUCE_SCATTER: return l->ncclReduceScatter(c.from, c.to, c.count, c.type, c.op, comm, stream);
	case MN_SEND: return l->ncclSend(c.from, c.count, c.type, c.rank, comm, stream);
	case MN_RECEIVE: return l->ncclRecv(c.to, c.count, c.type, c.rank, comm, stream);
	}
	return MN_ncclInvalidArgument;
}
