// A batch's kernel is a thread. Each rank sends straight to each other, and every call
// starts with a header both ways, so that none completes unless its peers make the same.
#include "double.h"

struct header {
	uint64_t function, bytes, type, op, root;
};

struct launched {
	struct batch *batch;
	struct kernel *kernel;
	pthread_t earlier;
};

static enum lane lane_of(const struct call *c) { return c->function == SEND ? SENDS : c->function == RECEIVE ? RECEIVES : COLLECTIVES; }

static char *bytes_of(struct operand o) { return o.size ? muster_double_bytes(o) : NULL; }

// transfer_for sends and receives a share, unless its place is NULL. The headers are ours, and room for theirs.
static struct transfer transfer_for(ncclComm_t comm, const struct call *c, int peer, struct header headers[2], char *out, char *in) {
	headers[0] = c->function < SEND ? (struct header){c->function, c->bytes, c->type, c->op, c->rank} : (struct header){.bytes = c->bytes};
	return (struct transfer){
		.fd = comm->links[peer][lane_of(c)].fd,
		.out = {{(char *)&headers[0], sizeof *headers}, {out, out ? c->bytes : 0}},
		.in = {{(char *)&headers[1], sizeof *headers}, {in, in ? c->bytes : 0}},
		.expected = &headers[0],
	};
}

// share_for returns what a collective gives a rank of this one's input, if anything.
static char *share_for(const struct call *c, char *from, int rank) {
	if (c->function == REDUCE_SCATTER) return from + rank * c->bytes;
	return c->function == REDUCE && rank != c->rank ? NULL : from;
}

static ncclResult_t collective(ncclComm_t comm, const struct call *c) {
	char *from = bytes_of(c->from), *to = bytes_of(c->to), *shares[comm->size];
	bool reducing = to && c->function != BROADCAST && c->function != ALL_GATHER;
	char *others = reducing ? malloc(comm->size * c->bytes) : c->function == ALL_GATHER ? to : NULL;
	struct transfer transfers[comm->size];
	struct header headers[comm->size][2];
	size_t count = 0;
	for (int peer = 0; peer < comm->size; peer++) {
		shares[peer] = others ? others + peer * c->bytes : peer == c->rank ? to : NULL;
		if (peer != comm->rank) transfers[count++] = transfer_for(comm, c, peer, headers[peer], share_for(c, from, peer), shares[peer]);
	}
	ncclResult_t result = move(comm, transfers, count);
	if (!result && shares[comm->rank]) memmove(shares[comm->rank], share_for(c, from, comm->rank), c->bytes);
	if (!result && reducing) reduce(to, shares, comm->size, c->bytes, c->type, c->op);
	if (reducing) free(others);
	return result;
}

// next_message returns a batch's first call of a function with a peer, from *at on, and moves *at past it.
static const struct call *next_message(const struct batch *b, size_t *at, enum function function, int peer) {
	while (*at < b->count) {
		const struct call *c = &b->calls[(*at)++];
		if (c->function == function && c->rank == peer) return c;
	}
	return NULL;
}

// The real library makes passes over its rounds. Each round has one send to the rank so far ahead, and one receive from the
// rank so far behind. Only those two are sure to move at the same time: a round may wait for every one before it.
static ncclResult_t messages(const struct batch *b) {
	ncclComm_t comm = b->comm;
	size_t sent[comm->size], received[comm->size];
	memset(sent, 0, sizeof sent), memset(received, 0, sizeof received);
	for (bool more = true; more;) {
		more = false;
		for (int round = 1; round < comm->size; round++) {
			const struct call *calls[] = {
				next_message(b, &sent[round], SEND, (comm->rank + round) % comm->size),
				next_message(b, &received[round], RECEIVE, (comm->rank + comm->size - round) % comm->size),
			};
			struct transfer transfers[2];
			struct header headers[2][2];
			size_t count = 0;
			for (int i = 0; i < 2; i++)
				if (calls[i]) transfers[count++] = transfer_for(comm, calls[i], calls[i]->rank, headers[i], bytes_of(calls[i]->from), bytes_of(calls[i]->to));
			TRY(move(comm, transfers, count));
			more |= count > 0;
		}
	}
	return ncclSuccess;
}

static ncclResult_t work(const struct batch *b) {
	for (const struct call *c = b->calls; c < b->calls + b->count; c++)
		if (c->function < SEND) TRY(collective(b->comm, c));
	return messages(b);
}

static void discard(struct batch *b) { free(b->calls), free(b); }

static void *run(void *argument) {
	struct launched *l = argument;
	ncclComm_t comm = l->batch->comm;
	cuCtxSetCurrent(comm->context);
	if (l->earlier) pthread_join(l->earlier, NULL);
	muster_double_begin(l->kernel);
	ncclResult_t result = work(l->batch);
	if (result) {
		// An error is reported by the side. Only an abort stops the kernel.
		comm->state = result;
		await(comm, -1);
	}
	muster_double_end(l->kernel);
	discard(l->batch), free(l);
	return NULL;
}

// The real library connects at first use, and the launch waits until the peers do so too.
static ncclResult_t connect_new(ncclComm_t comm, const struct batch *b) {
	struct transfer transfers[comm->size * LANES];
	size_t count = 0;
	char out = 0, in;
	for (const struct call *c = b->calls; c < b->calls + b->count; c++)
		for (int peer = 0; peer < comm->size; peer++) {
			struct link *link = &comm->links[peer][lane_of(c)];
			if (link->used || peer == comm->rank || (c->function >= SEND && peer != c->rank)) continue;
			link->used = true;
			transfers[count++] = (struct transfer){.fd = link->fd, .out = {{&out, 1}}, .in = {{&in, 1}}};
		}
	return move(comm, transfers, count);
}

static ncclResult_t queue(struct batch *b, struct kernel **kernel) {
	struct operand *operands = calloc(2 * b->count, sizeof *operands);
	size_t count = 0;
	for (const struct call *c = b->calls; c < b->calls + b->count; c++) {
		if (c->from.size) operands[count++] = c->from;
		if (c->to.size) operands[count++] = c->to;
	}
	for (size_t i = 0; i < count; i++)
		if (!muster_double_bytes(operands[i])) die("%#llx was freed before its kernel was launched", operands[i].base);
	CUresult result = muster_double_launch(kernel, b->stream, operands, count);
	free(operands);
	REQUIRE(!result, ncclUnhandledCudaError, "the stream is destroyed, or is of another GPU");
	return ncclSuccess;
}

ncclResult_t launch(ncclComm_t comm, void *batch) {
	struct kernel *kernel;
	ncclResult_t result = connect_new(comm, batch) ?: queue(batch, &kernel);
	if (result) return discard(batch), result;
	struct launched *l = malloc(sizeof *l);
	*l = (struct launched){batch, kernel, comm->kernel};
	comm->kernel = spawn(run, l);
	return ncclSuccess;
}
