// What Go calls. A goroutine may change threads between two calls, so each of
// these makes its context current, and leaves the thread as it found it.
#include "abi.h"

// Values come back by value, which keeps Go's variables off the heap.
typedef struct {
	mu_result result;
	uint64_t value;
} mu_value;

typedef struct {
	mu_result result;
	mu_context context;
	char name[256], bus[32];
	mu_uuid uuid;
	int major, minor, max_pitch, dma_buf;
} mu_device;

typedef struct {
	mu_result result;
	int on_device, ordinal, exportable;
	mu_address base;
	size_t size;
} mu_place;

typedef struct {
	uintptr_t to, from;
	int64_t size;
} mu_copy;

// mu_load says in why what kept it from loading the library, or leaves why alone.
void mu_load(char *why, size_t size);
const char *mu_error_name(mu_result);
mu_value mu_count(void);
int mu_has_dma_buf(int ordinal);
mu_device mu_open(int ordinal);
// mu_enter alone leaves its context current.
mu_result mu_enter(mu_context);

mu_value mu_alloc(mu_context, size_t);
mu_result mu_free(mu_context, mu_address);
mu_place mu_locate(mu_context, mu_address);
mu_result mu_pin(mu_context, uintptr_t host, size_t);
mu_result mu_unpin(mu_context, uintptr_t host);
mu_result mu_sync_memops(mu_context, mu_address);
mu_value mu_dma_buf(mu_context, mu_address, size_t);

mu_result mu_ipc_export(mu_context, mu_address, mu_ipc_handle *);
mu_value mu_ipc_open(mu_context, const mu_ipc_handle *);
mu_result mu_ipc_close(mu_context, mu_address);

mu_value mu_stream_create(mu_context);
mu_result mu_stream_destroy(mu_context, mu_stream);
mu_result mu_stream_await(mu_context, mu_stream, mu_event);
mu_result mu_zero(mu_context, mu_stream, mu_address, size_t);
mu_result mu_queue(mu_context, mu_stream, const mu_copy *, size_t count, size_t max_pitch);
mu_result mu_drain(mu_context, mu_stream, mu_event);

mu_value mu_event_create(mu_context);
mu_result mu_event_destroy(mu_context, mu_event);
mu_result mu_event_record(mu_context, mu_event, mu_stream);
mu_result mu_event_query(mu_context, mu_event);

mu_result mu_stream_hold(mu_context, mu_stream, uintptr_t flag);
mu_value mu_granule(mu_context, int ordinal);
mu_value mu_reserve(mu_context, size_t);
mu_result mu_unreserve(mu_context, mu_address, size_t);
mu_result mu_map(mu_context, int ordinal, mu_address, size_t);
mu_result mu_unmap(mu_context, mu_address, size_t);
