// An IPC handle names the exporter's descriptor of an allocation's file, which
// the importer opens through /proc. So, as with a GPU, it is of no use in another PID namespace.
#include "double.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct ticket {
	char magic[8];
	pid_t exporter;
	int fd;
	uint64_t inode;
	size_t size;
};

#define MAGIC "DOUBLE!"

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr base) {
	IN_CONTEXT;
	struct region *r = region_at(base);
	struct stat file;
	REQUIRE(r && r->kind == ALLOCATED && r->base == base && !fstat(r->fd, &file), INVALID_VALUE);
	REQUIRE(r->gpu == gpu, INVALID_CONTEXT);
	r->exported = true;
	struct ticket t = {MAGIC, getpid(), r->fd, file.st_ino, r->size};
	memset(handle, 0, sizeof *handle);
	memcpy(handle, &t, sizeof t);
	return CUDA_SUCCESS;
}

// map_ticket returns 0 if the exporter has freed the memory, or has ended.
static CUdeviceptr map_ticket(const struct ticket *t) {
	char path[64];
	snprintf(path, sizeof path, "/proc/%d/fd/%d", t->exporter, t->fd);
	struct stat file;
	if (stat(path, &file) || !S_ISREG(file.st_mode) || file.st_ino != t->inode) return 0;
	int fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0) return 0;
	bool same = !fstat(fd, &file) && file.st_ino == t->inode && (size_t)file.st_size == file_size(t->size);
	CUdeviceptr base = same ? place_file(t->size, fd) : 0;
	close(fd);
	return base;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *base, CUipcMemHandle handle, unsigned flags) {
	IN_CONTEXT;
	TRY(unsafe_in_capture());
	struct ticket t;
	memcpy(&t, &handle, sizeof t);
	REQUIRE(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS && !memcmp(t.magic, MAGIC, sizeof t.magic), INVALID_VALUE);
	REQUIRE(t.exporter != getpid(), INVALID_CONTEXT);
	REQUIRE(setting("MUSTER_DOUBLE_IPC", 1), INVALID_HANDLE);
	struct region *r = imported_region(gpu, t.inode);
	if (!r) {
		CUdeviceptr mapped = map_ticket(&t);
		REQUIRE(mapped, MAP_FAILED);
		r = add_region((struct region){.base = mapped, .size = t.size, .kind = IMPORTED, .gpu = gpu, .inode = t.inode});
	}
	r->opens++;
	*base = r->base;
	return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr base) {
	IN_CONTEXT;
	TRY(unsafe_in_capture());
	struct region *r = region_at(base);
	REQUIRE(r && r->kind == IMPORTED && r->base == base, INVALID_VALUE);
	REQUIRE(r->gpu == gpu, INVALID_CONTEXT);
	if (--r->opens == 0) {
		remove_region(r, "cuIpcCloseMemHandle");
		settle(gpu, "cuIpcCloseMemHandle");
	}
	return CUDA_SUCCESS;
}
