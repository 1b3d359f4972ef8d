// What Go calls, since it cannot call through a function pointer.
#include "abi.h"

#define MN_FIELD(result, name, ...) result (*name)(__VA_ARGS__);
typedef struct { MN_FUNCTIONS(MN_FIELD) } mn_library;

// mn_load says in why what kept it from loading the library, or leaves why alone.
void mn_load(mn_library *, const char *path, char *why, size_t size);

mn_result mn_version(const mn_library *, int *);
const char *mn_error_string(const mn_library *, mn_result);
const char *mn_last_error(const mn_library *);
mn_result mn_unique_id(const mn_library *, mn_id *);

mn_result mn_init(const mn_library *, mn_comm *, int size, const mn_id *, int rank);
mn_result mn_state(const mn_library *, mn_comm);
mn_result mn_finalize(const mn_library *, mn_comm);
mn_result mn_destroy(const mn_library *, mn_comm);
mn_result mn_abort(const mn_library *, mn_comm);

typedef enum { MN_BROADCAST, MN_ALL_REDUCE, MN_REDUCE, MN_ALL_GATHER, MN_REDUCE_SCATTER, MN_SEND, MN_RECEIVE } mn_function;

typedef struct {
	mn_function function;
	mn_address from, to;
	size_t count;
	unsigned type, op;
	int rank;
} mn_call;

mn_result mn_group_start(const mn_library *);
mn_result mn_group_end(const mn_library *);
mn_result mn_queue(const mn_library *, mn_comm, mn_stream, mn_call);
