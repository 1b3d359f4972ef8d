// Which driver calls the binding's C code makes. Only the double can tell, and Go cannot ask it.
#include "expect.h"

#include "../../internal/cuda/internal/driver/calls.h"

#define ROWS 64
#define WIDTH 4096

static mu_device gpu;
static mu_stream stream;
static mu_address memory;
static char host[ROWS * WIDTH];

static void set_up(void) {
	char why[256] = "";
	mu_load(why, sizeof why);
	EXPECT(!*why && mu_count().value == 2);
	gpu = mu_open(0);
	stream = mu_stream_create(gpu.context).value;
	memory = mu_alloc(gpu.context, 3 * sizeof host).value;
	OK(mu_pin(gpu.context, (uintptr_t)host, sizeof host));
}

static void scatter(size_t pitch) {
	mu_copy list[ROWS];
	for (int row = 0; row < ROWS; row++) list[row] = (mu_copy){memory + row * pitch, (uintptr_t)host + row * WIDTH, WIDTH};
	OK(mu_queue(gpu.context, stream, list, ROWS, gpu.max_pitch));
}

static void neighbours_are_one_copy(void) {
	set_up();
	scatter(WIDTH);
	EXPECT(muster_double_tally.copies == 1 && muster_double_tally.copies_2d == 0);
}

static void a_stride_is_one_2d_copy(void) {
	set_up();
	scatter(3 * WIDTH);
	EXPECT(muster_double_tally.copies == 0 && muster_double_tally.copies_2d == 1);
}

static void a_long_wait_sleeps(void) {
	setenv("MUSTER_DOUBLE_LATENCY_US", "100000", 1);
	set_up();
	scatter(WIDTH);
	OK(mu_drain(gpu.context, stream, mu_event_create(gpu.context).value));
	EXPECT(muster_double_tally.spinning_waits == 0 && muster_double_tally.queries < 10000);
}

static void the_threads_own_context_stays(void) {
	set_up();
	CUcontext current, own = (CUcontext)mu_open(1).context;
	OK(cuCtxGetCurrent(&current));
	EXPECT(current == NULL);
	OK(cuCtxPushCurrent(own));
	scatter(WIDTH);
	EXPECT(mu_free(gpu.context, memory + 1) != 0);
	OK(cuCtxGetCurrent(&current));
	EXPECT(current == own);
}

static void a_frameworks_graph_capture_survives(void) {
	set_up();
	CUstream captured = (CUstream)mu_stream_create(gpu.context).value;
	OK(cuCtxPushCurrent((CUcontext)gpu.context));
	OK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
	scatter(WIDTH);
	OK(mu_drain(gpu.context, stream, mu_event_create(gpu.context).value));
	OK(mu_unpin(gpu.context, (uintptr_t)host));
	OK(cuStreamEndCapture(captured, &(CUgraph){0}));

	CUstreamCaptureMode own = CU_STREAM_CAPTURE_MODE_GLOBAL;
	OK(cuThreadExchangeStreamCaptureMode(&own));
	EXPECT(own == CU_STREAM_CAPTURE_MODE_GLOBAL);
}

int main(void) {
	int failed = 0;
	RUN(neighbours_are_one_copy, 0);
	RUN(a_stride_is_one_2d_copy, 0);
	RUN(a_long_wait_sleeps, 0);
	RUN(the_threads_own_context_stays, 0);
	RUN(a_frameworks_graph_capture_survives, 0);
	return failed != 0;
}
