package transport

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster/muster/transport/internal/seal"
)

// Errors of every [Group], to be matched with [errors.Is].
var (
	// ErrAborted reports a group that one of its ranks gave up: its context ended, or it called Abort.
	ErrAborted = errors.New("aborted")
	// ErrDisagree reports ranks that differ in operation, dtype, size, root or reduction.
	ErrDisagree = errors.New("ranks disagree")
)

// A Group runs collectives among a fixed set of ranks. Package transport/collective
// forms one on the host, and transport/nccl on GPUs.
//
// Every rank makes the same calls in the same order, but for Send, Receive and Exchange,
// which involve only the ranks that they name. A rank's calls run one at a time. A call
// returns when its results are in place, and later kernels would see them. Whatever its
// outcome, it touches the tensors no more.
//
// An error ends the group on every rank, and leaves the results undefined. It is a
// [*RankError] that names the rank at fault. That includes bad arguments and a context
// that has ended, since the others would wait for ever. The survivors can form a new group.
type Group interface {
	// Backend names how bytes move: "nccl", or for a group on the host "shm" if all
	// of its ranks share memory, and otherwise the slowest back end among them.
	Backend() string
	Rank() int
	Size() int

	// Broadcast gives every rank the root's tensors.
	Broadcast(ctx context.Context, root int, tensors ...Tensor) error
	// AllReduce combines the ranks' tensors in place. Every rank gets the same bits.
	AllReduce(ctx context.Context, reduction Reduction, tensors ...Tensor) error
	// Reduce combines the ranks' tensors into the root's, and leaves the others' alone.
	Reduce(ctx context.Context, root int, reduction Reduction, tensors ...Tensor) error
	// AllGather fills each Whole with the Parts of all ranks, in rank order.
	AllGather(ctx context.Context, tensors ...Partition) error
	// ReduceScatter combines the ranks' Wholes, and fills each rank's Part with its share.
	// A Whole is left alone, but for a Part that lies within it.
	ReduceScatter(ctx context.Context, reduction Reduction, tensors ...Partition) error
	// Barrier returns once every rank has called it.
	Barrier(ctx context.Context) error

	// Send gives tensors to a rank, and may wait until that one receives them.
	Send(ctx context.Context, to int, tensors ...Tensor) error
	// Receive fills tensors from a rank's next Send, which has as many, of the same types and sizes.
	Receive(ctx context.Context, from int, tensors ...Tensor) error
	// Exchange makes several sends and receives at once, so that ranks in a ring do not wait for each other.
	// Each [Message] matches a Send, a Receive or a Message of its rank, in order. On nccl,
	// no rank may wait for one of the messages before it begins another.
	Exchange(ctx context.Context, sends, receives []Message) error

	// Abort ends the group on every rank with [ErrAborted], and the cause's text. It
	// returns at once, and may be called from any goroutine.
	Abort(cause error)
	// Done is closed when the group has ended, even if no call is under way.
	Done() <-chan struct{}
	// Err is nil while the group stands, and then says why it ended.
	Err() error
	// Close leaves the group, and frees what it holds. Other ranks still finish the calls
	// that this one has finished, and fail in those that need it again. It may be called again.
	Close() error

	seal.Group
}

// A Tensor is the dense elements that a [Group] works on. Their shape does not matter to it.
type Tensor struct {
	Memory
	DType DType
	// After is the device work that still writes or reads the memory.
	After After
}

// HostTensor returns the Tensor of elements in host memory.
func HostTensor(dtype DType, elements []byte) Tensor {
	return Tensor{Memory: Memory{Host: elements}, DType: dtype}
}

// A Partition is a tensor that has an equal share for each rank, and a tensor of one
// such share. Part is either apart from Whole, or exactly this rank's share of it.
type Partition struct {
	Whole, Part Tensor
}

// A Message is tensors to or from one other rank.
type Message struct {
	Rank    int
	Tensors []Tensor
}

// A Reduction is how a [Group] combines elements.
type Reduction string

// Integers wrap around, and their Average is rounded towards zero.
const (
	Sum     Reduction = "sum"
	Product Reduction = "product"
	Min     Reduction = "min"
	Max     Reduction = "max"
	Average Reduction = "average"
)

// A RankError is why a [Group] has ended.
type RankError struct {
	// Rank is the one that was lost, gave up or disagreed. It is -1 if that cannot be known.
	Rank int
	// Name stands for that rank's process, such as "trainer rank 1 on node b". It may be empty.
	Name string
	Err  error
}

func (e *RankError) Error() string {
	switch {
	case e.Rank < 0:
		return e.Err.Error()
	case e.Name == "":
		return fmt.Sprintf("rank %d: %v", e.Rank, e.Err)
	}
	return fmt.Sprintf("rank %d (%s): %v", e.Rank, e.Name, e.Err)
}

// Unwrap returns the cause.
func (e *RankError) Unwrap() error { return e.Err }
