// Ranks meet at a listener that the id names, learn of each other there, and connect in pairs.
#include "double.h"

#include <ifaddrs.h>
#include <netinet/tcp.h>
#include <sys/random.h>

// An id starts as the real one does. Its rest follows from that, so that one passed wrongly is refused.
struct id {
	uint64_t magic;
	struct sockaddr_in address;
	unsigned char rest[NCCL_UNIQUE_ID_BYTES - 24];
};
_Static_assert(sizeof(struct id) == sizeof(ncclUniqueId), "struct id");

struct peer {
	uint64_t magic;
	int rank, size, version;
	char host[64];
	CUuuid gpu;
	struct sockaddr_in address;
};

struct greeting {
	int rank, lane;
};

static void seal(struct id *id) {
	for (size_t i = 0; i < sizeof id->rest; i++) id->rest[i] = (id->magic >> i % 57) + i;
}

ncclResult_t check_id(const ncclUniqueId *given) {
	struct id id;
	memcpy(&id, given, sizeof id);
	seal(&id);
	REQUIRE(!memcmp(&id, given, sizeof id), ncclInvalidArgument, "the id is not one from ncclGetUniqueId, passed by value");
	return ncclSuccess;
}

// open_listener uses the interface that NCCL_SOCKET_IFNAME names in full, and by default loopback.
static ncclResult_t open_listener(int *fd, struct sockaddr_in *address) {
	const char *name = getenv("NCCL_SOCKET_IFNAME") ?: "lo";
	name += *name == '=';
	struct ifaddrs *all = NULL, *found;
	getifaddrs(&all);
	for (found = all; found; found = found->ifa_next)
		if (!strcmp(found->ifa_name, name) && found->ifa_addr && found->ifa_addr->sa_family == AF_INET) break;
	if (found) memcpy(address, found->ifa_addr, sizeof *address);
	freeifaddrs(all);
	REQUIRE(found, ncclInvalidUsage, "no interface %s with an IPv4 address", name);
	*fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (bind(*fd, address, sizeof *address) || listen(*fd, SOMAXCONN) || getsockname(*fd, address, &(socklen_t){sizeof *address})) die("cannot listen: %m");
	return ncclSuccess;
}

static int without_delay(int fd) {
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	return fd;
}

static ncclResult_t dial(int *fd, const struct sockaddr_in *address) {
	*fd = without_delay(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
	REQUIRE(!connect(*fd, address, sizeof *address), ncclSystemError, "cannot connect to port %d: %m", ntohs(address->sin_port));
	return ncclSuccess;
}

struct root {
	int listener;
	uint64_t magic;
};

// serve_root tells every rank of all the others. Like the real one, it waits for ever for a rank that never comes.
static void *serve_root(void *argument) {
	struct root *root = argument;
	struct peer *peers = NULL, peer;
	int *fds = NULL, size = 0;
	for (int present = 0; !size || present < size;) {
		int fd = accept4(root->listener, NULL, NULL, SOCK_CLOEXEC);
		if (get(NULL, fd, &peer, sizeof peer) || peer.magic != root->magic) {
			close(fd);
			continue;
		}
		if (!size) size = peer.size, peers = calloc(size, sizeof *peers), fds = calloc(size, sizeof *fds);
		if (peer.size != size || peers[peer.rank].size) {
			warn(ncclInvalidUsage, "rank %d of %d has come twice, or to a communicator of %d", peer.rank, peer.size, size);
			close(fd);
			continue;
		}
		peers[peer.rank] = peer, fds[peer.rank] = fd, present++;
	}
	close(root->listener);
	for (int rank = 0; rank < size; rank++) {
		put(NULL, fds[rank], peers, size * sizeof *peers);
		close(fds[rank]);
	}
	free(peers), free(fds), free(root);
	return NULL;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *result) {
	REQUIRE(result, ncclInvalidArgument, "out argument is NULL");
	struct id id = {0};
	int listener;
	TRY(open_listener(&listener, &id.address));
	if (getrandom(&id.magic, sizeof id.magic, 0) < 0) die("no random bytes: %m");
	seal(&id);
	memcpy(result, &id, sizeof id);
	struct root *root = malloc(sizeof *root);
	*root = (struct root){listener, id.magic};
	pthread_detach(spawn(serve_root, root));
	return ncclSuccess;
}

static ncclResult_t check_in(ncclComm_t comm, struct sockaddr_in address, struct peer *peers) {
	struct id id;
	memcpy(&id, &comm->id, sizeof id);
	struct peer self = {.magic = id.magic, .rank = comm->rank, .size = comm->size, .version = version(), .address = address};
	snprintf(self.host, sizeof self.host, "%s", getenv("NCCL_HOSTID") ?: "");
	cuDeviceGetUuid_v2(&self.gpu, comm->device);
	int fd;
	ncclResult_t result = dial(&fd, &id.address) ?: put(comm, fd, &self, sizeof self) ?: get(comm, fd, peers, comm->size * sizeof *peers);
	close(fd);
	return result;
}

// The two warnings start as the real ones do, since callers have no other way to tell them apart.
static ncclResult_t check_peers(ncclComm_t comm, const struct peer *peers) {
	bool may_share = version() >= NCCL_VERSION(2, 30, 0) && setting("NCCL_MULTI_RANK_GPU_ENABLE", 0);
	for (const struct peer *a = peers; a < peers + comm->size; a++)
		for (const struct peer *b = peers; b < a; b++) {
			REQUIRE(a->version == b->version, ncclInvalidUsage, "Mismatched NCCL version detected : %d on rank %d, %d on rank %d", b->version, b->rank, a->version, a->rank);
			REQUIRE(may_share || strcmp(a->host, b->host) || memcmp(&a->gpu, &b->gpu, sizeof a->gpu), ncclInvalidUsage,
				"Duplicate GPU detected : ranks %d and %d", b->rank, a->rank);
		}
	return ncclSuccess;
}

// connect_pairs dials the lower ranks, and accepts the higher.
static ncclResult_t connect_pairs(ncclComm_t comm, int listener, const struct peer *peers) {
	static const enum lane opposite[] = {[COLLECTIVES] = COLLECTIVES, [SENDS] = RECEIVES, [RECEIVES] = SENDS};
	for (int peer = 0; peer < comm->rank; peer++)
		for (int lane = 0; lane < LANES; lane++) {
			int *fd = &comm->links[peer][lane].fd;
			TRY(dial(fd, &peers[peer].address));
			TRY(put(comm, *fd, &(struct greeting){comm->rank, opposite[lane]}, sizeof(struct greeting)));
		}
	for (int left = (comm->size - 1 - comm->rank) * LANES; left > 0; left--) {
		TRY(await(comm, listener));
		int fd = without_delay(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
		struct greeting from;
		ncclResult_t result = get(comm, fd, &from, sizeof from);
		if (result) return close(fd), result;
		comm->links[from.rank][from.lane].fd = fd;
	}
	return ncclSuccess;
}

ncclResult_t meet(ncclComm_t comm, void *nothing) {
	int listener;
	struct sockaddr_in address;
	TRY(open_listener(&listener, &address));
	struct peer *peers = calloc(comm->size, sizeof *peers);
	ncclResult_t result = check_in(comm, address, peers) ?: check_peers(comm, peers) ?: connect_pairs(comm, listener, peers);
	close(listener);
	free(peers);
	return (void)nothing, result;
}
