// The capture of a graph, as far as it bears on other threads. Nothing is recorded.
#include "double.h"

static enum { IDLE, CAPTURING, RUINED } capture;
static __thread CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
	REQUIRE(*mode <= CU_STREAM_CAPTURE_MODE_RELAXED, INVALID_VALUE);
	CUstreamCaptureMode before = thread_mode;
	thread_mode = *mode, *mode = before;
	return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
	IN_CONTEXT;
	struct queue *q;
	TRY(find_stream(stream, gpu, &q));
	if (mode != CU_STREAM_CAPTURE_MODE_GLOBAL || capture != IDLE) die("only one capture, in the global mode, is modelled");
	capture = CAPTURING;
	return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
	IN_CONTEXT;
	struct queue *q;
	TRY(find_stream(stream, gpu, &q));
	bool whole = capture == CAPTURING;
	capture = IDLE, *graph = NULL;
	REQUIRE(whole, STREAM_CAPTURE_INVALIDATED);
	return CUDA_SUCCESS;
}

CUresult unsafe_in_capture(void) {
	if (capture == IDLE || thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_SUCCESS;
	capture = RUINED;
	return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}
