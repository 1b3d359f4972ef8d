//go:build linux

package party

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
)

// A Reducer is one rank of an all-reduce of float32, in plain memory.
type Reducer struct {
	group  transport.Group
	memory []byte
}

// Start joins the group, and names its back end.
func (r *Reducer) Start(s Seat, backend *string) (err error) {
	r.group, err = collective.Join(context.Background(), collective.Config{
		Master: s.Master, HostStore: s.Rank == 0, Rank: s.Rank, Size: s.Size, Key: []byte(s.Key), Options: s.options(),
	})
	if err == nil {
		*backend = r.group.Backend()
	}
	return err
}

// A Reduction is some calls in a row, on input that depends on Salt.
type Reduction struct{ Bytes, Calls, Salt int }

// A Span is in nanoseconds of the machine's monotonic clock.
type Span struct{ Start, Finish int64 }

// Reduce checks every element after the span.
func (r *Reducer) Reduce(order Reduction, span *Span) error {
	if len(r.memory) != order.Bytes {
		r.memory = make([]byte, order.Bytes)
	}
	ctx, size := context.Background(), r.group.Size()
	values := unsafe.Slice((*float32)(unsafe.Pointer(&r.memory[0])), len(r.memory)/4)
	for i := range values {
		values[i] = float32(i%251 + order.Salt + r.group.Rank())
	}
	err := r.group.Barrier(ctx)
	span.Start = now()
	for range order.Calls {
		err = cmp.Or(err, r.group.AllReduce(ctx, transport.Sum, transport.HostTensor(transport.F32, r.memory)))
	}
	span.Finish = now()
	if err := cmp.Or(err, r.group.Barrier(ctx)); err != nil { // No rank's checking may slow another's calls.
		return err
	}
	growth := float32(math.Pow(float64(size), float64(order.Calls-1)))
	for i, got := range values {
		if want := float32(size*(i%251+order.Salt)+size*(size-1)/2) * growth; got != want {
			return fmt.Errorf("element %d is %v; want %v", i, got, want)
		}
	}
	return nil
}

func now() int64 {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t) // That clock always exists.
	return t.Nano()
}
