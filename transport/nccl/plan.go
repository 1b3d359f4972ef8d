package nccl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/nccl/internal/library"
)

// A plan checks the arguments of one call, and turns its tensors on the GPU into calls of NCCL's.
// Those on the host are left to the host group.
type plan struct {
	*group
	calls  []library.Call
	afters []transport.After
}

// add plans one function for each tensor on the GPU, in place, and returns the others.
func (p *plan) add(call library.Call, tensors []transport.Tensor) (onHost []transport.Tensor, err error) {
	if err := p.checkCall(call); err != nil {
		return nil, err
	}
	for i, t := range tensors {
		err := p.checkTensor(t)
		if err == nil && t.Device != nil {
			err = p.queue(call, t, t, t)
		} else {
			onHost = append(onHost, t)
		}
		if err != nil {
			return nil, fmt.Errorf("tensor %d: %w", i, err)
		}
	}
	if reduces(call.Function) {
		err = p.checkApart()
	}
	return onHost, err
}

// checkApart refuses to reduce elements twice, as a list with tied weights would.
func (p *plan) checkApart() error {
	end := uintptr(0)
	for _, c := range slices.SortedFunc(slices.Values(p.calls), func(a, b library.Call) int { return cmp.Compare(a.To, b.To) }) {
		if c.To < end {
			return fmt.Errorf("two tensors overlap at %#x; list their memory once", c.To)
		}
		end = c.To + uintptr(c.Count)*uintptr(c.DType.Bits()/8)
	}
	return nil
}

// addPartitions is add for AllGather and ReduceScatter.
func (p *plan) addPartitions(call library.Call, partitions []transport.Partition) (onHost []transport.Partition, err error) {
	if err := p.checkCall(call); err != nil {
		return nil, err
	}
	for i, t := range partitions {
		err := cmp.Or(p.checkTensor(t.Whole), p.checkTensor(t.Part), p.checkPartition(t))
		switch {
		case err != nil:
		case t.Part.Device == nil:
			onHost = append(onHost, t)
		case call.Function == library.AllGather:
			err = p.queue(call, t.Part, t.Whole, t.Part)
		default:
			err = p.queue(call, t.Whole, t.Part, t.Part)
		}
		if err != nil {
			return nil, fmt.Errorf("tensor %d: %w", i, err)
		}
	}
	return onHost, nil
}

func reduces(f library.Function) bool {
	return f == library.AllReduce || f == library.Reduce || f == library.ReduceScatter
}

func (p *plan) checkCall(call library.Call) error {
	known := []transport.Reduction{transport.Sum, transport.Product, transport.Min, transport.Max, transport.Average}
	switch {
	case call.Rank < 0 || call.Rank >= p.size:
		return fmt.Errorf("there is no rank %d in a group of %d: %w", call.Rank, p.size, transport.ErrOutOfRange)
	case call.Rank == p.rank && (call.Function == library.Send || call.Function == library.Receive):
		return errors.New("a rank cannot send to itself, or receive from itself")
	case reduces(call.Function) && !slices.Contains(known, call.Reduction):
		return fmt.Errorf("unknown reduction %.32q; use one of %q", call.Reduction, known)
	}
	return nil
}

func (p *plan) checkTensor(t transport.Tensor) error {
	if !t.After.IsZero() && !slices.Contains(p.afters, t.After) {
		p.afters = append(p.afters, t.After)
	}
	bits := int64(t.DType.Bits())
	switch {
	case bits == 0:
		return fmt.Errorf("unknown dtype %.32q", t.DType)
	case t.Size()*8%bits != 0:
		return fmt.Errorf("%d bytes are not a whole number of %s elements", t.Size(), t.DType)
	case t.Device == nil && p.host == nil:
		return fmt.Errorf("it is on the host, and a group of torch's or vLLM's takes only tensors on the GPU: %w", errors.ErrUnsupported)
	case t.Device == nil:
		return nil
	case t.Host != nil:
		return errors.New("it has both Host and Device; set one")
	}
	return p.comm.gpu.Check(*t.Device)
}

func (p *plan) checkPartition(t transport.Partition) error {
	whole, part := t.Whole.Device, t.Part.Device
	switch size := t.Part.Size(); {
	case t.Whole.DType != t.Part.DType:
		return fmt.Errorf("its Whole is of %s, and its Part of %s", t.Whole.DType, t.Part.DType)
	case t.Whole.Size() != size*int64(p.size):
		return fmt.Errorf("its Whole has %d bytes, which is not %d times its Part's %d", t.Whole.Size(), p.size, size)
	case (whole == nil) != (part == nil):
		return fmt.Errorf("its Whole is on %s, and its Part on %s", place(t.Whole), place(t.Part))
	case whole == nil, part.Pointer == whole.Pointer+uintptr(size*int64(p.rank)):
		return nil
	case part.Pointer < whole.Pointer+uintptr(whole.Size) && whole.Pointer < part.Pointer+uintptr(size):
		return errors.New("its Part overlaps its Whole, but is not this rank's share")
	}
	return nil
}

// queue adds a call, whose count is that of the elements in share.
func (p *plan) queue(call library.Call, from, to, share transport.Tensor) (err error) {
	// NCCL moves every type as bytes, so this matches a peer that names the type.
	call.DType = transport.U8
	if reduces(call.Function) {
		if call.DType, call.Reduction, err = native(share.DType, call.Reduction); err != nil {
			return err
		}
	}
	width := int64(call.DType.Bits() / 8)
	call.From, call.To, call.Count = from.Device.Pointer, to.Device.Pointer, share.Size()/width
	if (call.From|call.To)%uintptr(width) != 0 {
		return fmt.Errorf("its address is not a multiple of %d, which a GPU needs to reduce %s", width, call.DType)
	}
	if call.Count > 0 {
		p.calls = append(p.calls, call)
	}
	return nil
}

// native returns a reduction in NCCL's terms. As in torch, a sum of booleans is their or, and a product their and.
func native(dtype transport.DType, reduction transport.Reduction) (transport.DType, transport.Reduction, error) {
	switch {
	case library.Reduces(dtype):
		return dtype, reduction, nil
	case dtype == transport.Bool && (reduction == transport.Sum || reduction == transport.Max):
		return transport.U8, transport.Max, nil
	case dtype == transport.Bool && reduction != transport.Average:
		return transport.U8, transport.Min, nil
	}
	return "", "", fmt.Errorf("NCCL cannot take the %s of %s: %w", reduction, dtype, errors.ErrUnsupported)
}

// await waits for the work that the tensors come after. It does so on the host, since
// a kernel that is queued behind that work could not be aborted before it is done.
func (p *plan) await() error {
	var events []*cuda.Event
	for _, after := range p.afters {
		event, err := cuda.Mark(after)
		if err != nil {
			return p.fail(err)
		}
		defer event.Close()
		events = append(events, event)
	}
	for _, event := range events {
		if err := event.Wait(p.life); err != nil {
			return p.fail(err)
		}
	}
	return nil
}
