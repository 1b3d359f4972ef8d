// Bytes on sockets. Every wait ends on an abort, and on nothing else.
#include "double.h"

#include <errno.h>
#include <poll.h>

ncclResult_t await(ncclComm_t comm, int fd) {
	struct pollfd fds[] = {{comm->aborted, POLLIN, 0}, {fd, POLLIN, 0}};
	while (poll(fds, 2, -1) < 0) continue;
	return fds[0].revents ? ncclInternalError : ncclSuccess;
}

// Over NVLink and shared memory nothing tells NCCL that a peer has gone. Over a network something may.
static ncclResult_t lose_peer(ncclComm_t comm) {
	if (!comm) return ncclRemoteError;
	REQUIRE(!setting("MUSTER_DOUBLE_REMOTE_ERRORS", 0), ncclRemoteError, "a peer has closed its connection");
	return await(comm, -1);
}

static struct run *unfinished(struct run runs[2]) { return runs[0].size ? &runs[0] : runs[1].size ? &runs[1] : NULL; }

static bool take(struct run *r, ssize_t moved) {
	if (moved > 0) r->start += moved, r->size -= moved;
	return moved > 0 || (moved < 0 && (errno == EAGAIN || errno == EINTR));
}

// advance moves what a socket has room or bytes for.
static ncclResult_t advance(ncclComm_t comm, struct transfer *t, size_t header) {
	struct run *out = unfinished(t->out), *in = unfinished(t->in);
	if (out && !take(out, send(t->fd, out->start, out->size, MSG_DONTWAIT | MSG_NOSIGNAL))) return lose_peer(comm);
	if (in && !take(in, recv(t->fd, in->start, in->size, MSG_DONTWAIT))) return lose_peer(comm);
	if (in == t->in && !in->size && t->expected && memcmp(in->start - header, t->expected, header)) {
		warn(ncclInvalidUsage, "ranks disagree on a call, so it hangs");
		return await(comm, -1);
	}
	return ncclSuccess;
}

ncclResult_t move(ncclComm_t comm, struct transfer *transfers, size_t count) {
	// Each socket has one place in these, which holds its first unfinished transfer.
	size_t most = comm ? (size_t)comm->size * LANES : 1, sockets = 0, header = 0;
	struct transfer *heads[most];
	struct pollfd fds[most + 1];
	for (struct transfer *t = transfers + count; t-- > transfers;) {
		size_t i = 0;
		while (i < sockets && heads[i]->fd != t->fd) i++;
		t->next = i < sockets ? heads[i] : (sockets++, NULL);
		heads[i] = t;
		if (t->expected) header = t->in[0].size;
	}
	for (;;) {
		bool busy = false;
		for (size_t i = 0; i < sockets; i++) {
			struct transfer *t = heads[i];
			while (t && !unfinished(t->out) && !unfinished(t->in)) t = heads[i] = t->next;
			fds[i] = t ? (struct pollfd){t->fd, (unfinished(t->out) ? POLLOUT : 0) | (unfinished(t->in) ? POLLIN : 0), 0} : (struct pollfd){.fd = -1};
			busy |= t != NULL;
		}
		if (!busy) return ncclSuccess;
		fds[sockets] = (struct pollfd){comm ? comm->aborted : -1, POLLIN, 0};
		poll(fds, sockets + 1, -1);
		if (fds[sockets].revents) return ncclInternalError;
		for (size_t i = 0; i < sockets; i++)
			if (fds[i].revents) TRY(advance(comm, heads[i], header));
	}
}

ncclResult_t put(ncclComm_t comm, int fd, const void *data, size_t size) {
	return move(comm, &(struct transfer){.fd = fd, .out = {{(char *)data, size}}}, 1);
}

ncclResult_t get(ncclComm_t comm, int fd, void *data, size_t size) { return move(comm, &(struct transfer){.fd = fd, .in = {{data, size}}}, 1); }
