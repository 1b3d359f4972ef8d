//go:build linux && cgo

package library

// #cgo LDFLAGS: -ldl
// #include <stdlib.h>
// #include "calls.h"
import "C"

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/muster/muster/transport"
)

var dtypes = map[transport.DType]C.uint{
	transport.I8: C.MN_ncclInt8, transport.I32: C.MN_ncclInt32, transport.I64: C.MN_ncclInt64,
	transport.U8: C.MN_ncclUint8, transport.U32: C.MN_ncclUint32, transport.U64: C.MN_ncclUint64,
	transport.F16: C.MN_ncclFloat16, transport.F32: C.MN_ncclFloat32, transport.F64: C.MN_ncclFloat64,
	transport.BF16: C.MN_ncclBfloat16, transport.F8E4M3: C.MN_ncclFloat8e4m3, transport.F8E5M2: C.MN_ncclFloat8e5m2,
}

var reductions = map[transport.Reduction]C.uint{
	transport.Sum: C.MN_ncclSum, transport.Product: C.MN_ncclProd, transport.Average: C.MN_ncclAvg,
	transport.Min: C.MN_ncclMin, transport.Max: C.MN_ncclMax,
}

// Reduces reports whether NCCL has a type.
func Reduces(dtype transport.DType) bool {
	_, ok := dtypes[dtype]
	return ok
}

type loaded struct {
	c       *C.mn_library
	version Version
}

// Load opens a library for good, by a path or by a name that the dynamic linker looks for.
func Load(path string) (Library, error) {
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	l := &loaded{c: new(C.mn_library)}
	var why [1024]C.char
	if C.mn_load(l.c, name, &why[0], C.size_t(len(why))); why[0] != 0 {
		return nil, fmt.Errorf("%s: %w", C.GoString(&why[0]), errors.ErrUnsupported)
	}
	var version C.int
	if err := l.check(C.mn_version(l.c, &version)); err != nil {
		return nil, err
	}
	l.version = Version(version)
	return l, nil
}

func (l *loaded) check(r C.mn_result) error {
	switch r {
	case C.MN_ncclSuccess:
		return nil
	case C.MN_ncclInProgress:
		return ErrInProgress
	}
	return &Error{
		Code: int(r), Text: l.errorString(int(r)),
		Last:   strings.TrimSpace(C.GoString(C.mn_last_error(l.c))),
		Remote: r == C.MN_ncclRemoteError || r == C.MN_ncclSystemError,
		Usage:  r == C.MN_ncclInvalidUsage,
	}
}

func (l *loaded) errorString(code int) string {
	return C.GoString(C.mn_error_string(l.c, C.mn_result(code)))
}

func (l *loaded) Version() Version { return l.version }

func (l *loaded) NewID() (ID, error) {
	var id ID
	err := l.check(C.mn_unique_id(l.c, (*C.mn_id)(unsafe.Pointer(&id))))
	return id, err
}

func (l *loaded) Init(id ID, rank, size int) (Comm, error) {
	var comm C.mn_comm
	err := l.check(C.mn_init(l.c, &comm, C.int(size), (*C.mn_id)(unsafe.Pointer(&id)), C.int(rank)))
	return Comm(comm), err
}

func (l *loaded) State(comm Comm) error    { return l.check(C.mn_state(l.c, C.mn_comm(comm))) }
func (l *loaded) Finalize(comm Comm) error { return l.check(C.mn_finalize(l.c, C.mn_comm(comm))) }
func (l *loaded) Destroy(comm Comm) error  { return l.check(C.mn_destroy(l.c, C.mn_comm(comm))) }
func (l *loaded) Abort(comm Comm) error    { return l.check(C.mn_abort(l.c, C.mn_comm(comm))) }
func (l *loaded) GroupStart() error        { return l.check(C.mn_group_start(l.c)) }
func (l *loaded) GroupEnd() error          { return l.check(C.mn_group_end(l.c)) }

func (l *loaded) Queue(comm Comm, stream uintptr, call Call) error {
	return l.check(C.mn_queue(l.c, C.mn_comm(comm), C.mn_stream(stream), C.mn_call{
		function: C.mn_function(call.Function),
		from:     C.mn_address(call.From), to: C.mn_address(call.To),
		count: C.size_t(call.Count), _type: dtypes[call.DType], op: reductions[call.Reduction],
		rank: C.int(call.Rank),
	}))
}
