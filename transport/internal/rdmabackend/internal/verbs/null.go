//go:build linux && cgo && verbs

package verbs

/*
#include "calls.h"

static int post_nothing(struct mv_qp *qp, struct mv_send_wr *chain, struct mv_send_wr **refused) { return 0; }

static struct mv_qp *null_qp(void) {
	static struct mv_context context = {.ops = {[MV_OP_POST_SEND] = post_nothing}};
	static struct mv_qp qp = {.context = &context};
	return &qp;
}
*/
import "C"

// NullQP is a double for benchmarks, whose provider's post_send does nothing. Only Post may be called.
func NullQP() *QP { return &QP{qp: C.null_qp()} }
