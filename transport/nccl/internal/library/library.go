// Package library binds NCCL, which it loads at run time.
package library

import (
	"errors"
	"fmt"

	"github.com/muster/muster/transport"
)

// An ID is an ncclUniqueId: where the ranks of one communicator meet.
type ID [128]byte

// A Comm is an ncclComm_t.
type Comm uintptr

// A Version is major·10000 + minor·100 + patch.
type Version int32

func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v/10000, v/100%100, v%100) }

// A Function is a collective, or one end of a message.
type Function int

// These are in the order of mn_function.
const (
	Broadcast Function = iota
	AllReduce
	Reduce
	AllGather
	ReduceScatter
	Send
	Receive
)

// A Call is the arguments of a Function. Those that it does not take are ignored.
type Call struct {
	Function Function
	From, To uintptr
	// Count is in elements: for AllGather and ReduceScatter, those of one rank's share.
	Count int64
	// DType is one that [Reduces] accepts.
	DType     transport.DType
	Reduction transport.Reduction
	// Rank is the root or the peer.
	Rank int
}

// ErrInProgress is ncclInProgress: the call goes on in the background, and
// the communicator takes no other until its State is something else.
var ErrInProgress = errors.New("NCCL operation in progress")

// An Error is any other ncclResult_t but success.
type Error struct {
	Code int
	// Text is NCCL's name for the code.
	Text string
	// Last is NCCL's latest warning in this process, which need not be about this error.
	Last string
	// Remote is set if the cause may be a peer that has gone, and Usage for ncclInvalidUsage.
	Remote, Usage bool
}

func (e *Error) Error() string {
	if e.Last == "" {
		return "NCCL: " + e.Text
	}
	return fmt.Sprintf("NCCL: %s; its last warning: %s", e.Text, e.Last)
}

// A Library is one libnccl. It keeps state for each thread, so callers lock theirs.
// One thread at a time may use a communicator.
type Library interface {
	Version() Version
	// NewID opens a listener in this process, which serves until the ranks have met.
	NewID() (ID, error)

	// Init starts a non-blocking communicator on the thread's current GPU. A Comm other than 0
	// must be aborted or destroyed. With 0, NCCL may have left a group open: discard the thread.
	Init(id ID, rank, size int) (Comm, error)
	// State is the outcome of the communicator's work in the background.
	State(Comm) error
	Finalize(Comm) error
	// Destroy and Abort block, also for other ranks and for the GPU's other work.
	Destroy(Comm) error
	Abort(Comm) error

	// GroupStart and GroupEnd must be called on one thread.
	GroupStart() error
	GroupEnd() error
	Queue(comm Comm, stream uintptr, call Call) error
}
