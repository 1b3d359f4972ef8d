// One thread does the work of all streams: each stream's in order, and each copy
// late by an amount that varies, so that streams overtake each other.
#include "double.h"

#include <signal.h>
#include <time.h>

#define SECOND 1000000000LL
#define NEVER INT64_MAX
// A word that a stream waits for changes without a call, so it is looked at this often.
#define GLANCE (SECOND / 1000)
// PATIENCE is how many seconds a call may wait for a whole GPU before it counts as hung.
#define PATIENCE 30

static pthread_cond_t submitted = PTHREAD_COND_INITIALIZER, progress = PTHREAD_COND_INITIALIZER;
static struct queue *busy;
static int64_t latency;

static int64_t now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * SECOND + t.tv_nsec;
}

static void sleep_on(pthread_cond_t *condition, int64_t until) {
	if (until == NEVER) pthread_cond_wait(condition, &lock);
	else pthread_cond_clockwait(condition, &lock, CLOCK_MONOTONIC, &(struct timespec){until / SECOND, until % SECOND});
}

static bool stalling(void) { return setting("MUSTER_DOUBLE_STALL", 0); }

void submit(struct queue *q, struct work w) {
	static unsigned seed;
	w.stalled = w.kind == COPY && stalling();
	if (w.kind == COPY || w.kind == FILL) w.due = now() + latency + rand_r(&seed) % (latency + 1);
	if (w.fence) w.fence->holders++;
	struct work *queued = malloc(sizeof w);
	*queued = w;
	if (q->first) {
		q->last = q->last->next = queued;
		return;
	}
	q->first = q->last = queued;
	struct queue **end = &busy;
	while (*end) end = &(*end)->next_busy;
	*end = q;
	pthread_cond_signal(&submitted);
}

struct fence *fence_after(struct queue *q) {
	struct fence *f = malloc(sizeof *f);
	*f = (struct fence){.passed = !q->first, .holders = 1};
	if (q->first) submit(q, (struct work){.kind = SIGNAL, .fence = f});
	return f;
}

void drop(struct fence *f) {
	if (f && --f->holders == 0) free(f);
}

void open_fence(struct fence *f) {
	f->passed = true;
	pthread_cond_signal(&submitted);
}

void pass(struct fence *f) {
	f->holders++;
	while (!f->passed) sleep_on(&progress, NEVER);
	drop(f);
}

void settle(int gpu, const char *call) {
	struct queue all = {.gpu = -1};
	for (struct queue *q = busy; q; q = q->next_busy) {
		if (q->gpu != gpu) continue;
		struct fence *f = fence_after(q);
		submit(&all, (struct work){.kind = AWAIT, .fence = f});
		drop(f);
	}
	struct fence *f = fence_after(&all);
	for (int64_t end = now() + PATIENCE * SECOND; !f->passed; sleep_on(&progress, end))
		if (now() >= end) die("%s waits for all work on GPU %d, as a driver may, and a stream has been held for %d s", call, gpu, PATIENCE);
	drop(f);
}

static bool touches(CUdeviceptr start, size_t pitch, const struct work *w, CUdeviceptr base, size_t size) {
	return start && start < base + size && base < start + (w->height - 1) * pitch + w->width;
}

bool in_use(CUdeviceptr base, size_t size) {
	for (struct queue *q = busy; q; q = q->next_busy)
		for (struct work *w = q->first; w; w = w->next)
			if (touches(w->to, w->to_pitch, w, base, size) || touches(w->from, w->from_pitch, w, base, size)) return true;
	return false;
}

// ready_at returns when work at the head of its stream may run, or be looked at again.
static int64_t ready_at(const struct work *w, int64_t time) {
	switch (w->kind) {
	case AWAIT: return w->fence->passed ? time : NEVER;
	case AWAIT_VALUE: return __atomic_load_n((uint32_t *)bytes_at(w->from), __ATOMIC_ACQUIRE) == w->value ? time : time + GLANCE;
	default: return w->stalled && stalling() ? time + GLANCE : w->due;
	}
}

static void perform(const struct work *w) {
	if (w->kind == SIGNAL) {
		w->fence->passed = true;
		pthread_cond_broadcast(&progress);
	} else if (w->kind == COPY || w->kind == FILL) {
		char *to = bytes_at(w->to), *from = bytes_at(w->from);
		pthread_mutex_unlock(&lock);
		if (w->kind == FILL) memset(to, w->value, w->width);
		else for (size_t row = 0; row < w->height; row++) memcpy(to + row * w->to_pitch, from + row * w->from_pitch, w->width);
		pthread_mutex_lock(&lock);
	}
}

// step does one piece of each stream's work if it can, and returns when to try again.
static int64_t step(void) {
	int64_t time = now(), next = NEVER;
	for (struct queue **link = &busy, *q; (q = *link);) {
		struct work *w = q->first;
		int64_t ready = ready_at(w, time);
		if (ready < next) next = ready;
		if (ready <= time) {
			perform(w);
			q->first = w->next;
			drop(w->fence);
			free(w);
		}
		if (q->first) {
			link = &q->next_busy;
			continue;
		}
		*link = q->next_busy;
		q->next_busy = NULL;
		if (q->destroyed) free(q);
	}
	return next;
}

static void *run(void *nothing) {
	LOCKED;
	for (;;) {
		int64_t next = step();
		if (next > now()) sleep_on(&submitted, next);
	}
	return nothing;
}

void start_engine(void) {
	latency = labs(setting("MUSTER_DOUBLE_LATENCY_US", 200)) * 1000;
	// The process's signals are for its own threads.
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_t thread;
	if (pthread_create(&thread, NULL, run, NULL)) die("cannot start a thread");
	pthread_detach(thread);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}
