package collective

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective/internal/reduce"
)

func (g *group) checkRank(what string, rank int) error {
	if rank < 0 || rank >= g.size {
		return fmt.Errorf("the %s is rank %d, but the group has ranks 0 to %d", what, rank, g.size-1)
	}
	return nil
}

func checkTensors(tensors []transport.Tensor) error {
	for i, t := range tensors {
		if err := checkTensor(t); err != nil {
			return fmt.Errorf("tensor %d: %w", i, err)
		}
	}
	return nil
}

func checkTensor(t transport.Tensor) error {
	switch bits := int64(t.DType.Bits()); {
	case t.Host != nil && t.Device != nil:
		return errors.New("set either Host or Device")
	case bits == 0:
		return fmt.Errorf("unknown dtype %.32q", t.DType)
	case t.Size() < 0 || t.Size()*8%bits != 0:
		return fmt.Errorf("%d bytes are not a whole number of %s", t.Size(), t.DType)
	}
	return nil
}

func checkReduction(reduction transport.Reduction, tensors []transport.Tensor) error {
	if err := cmp.Or(reduce.Known(reduction), checkTensors(tensors)); err != nil {
		return err
	}
	for i, t := range tensors {
		if err := reduce.Check(reduction, t.DType); err != nil {
			return fmt.Errorf("tensor %d: %w", i, err)
		}
	}
	return nil
}

// start returns a tensor's address. Hosts and devices share one address space.
func start(t transport.Tensor) uintptr {
	if t.Device != nil {
		return t.Device.Pointer
	}
	return cuda.Address(t.Host)
}

func overlap(a, b transport.Tensor) bool {
	return max(start(a), start(b)) < min(start(a)+uintptr(a.Size()), start(b)+uintptr(b.Size()))
}

// checkApart refuses a list in which some elements would be reduced twice, as tied weights would.
func checkApart(tensors []transport.Tensor) error {
	if len(tensors) < 2 {
		return nil
	}
	var order []int
	for i, t := range tensors {
		if t.Size() > 0 {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(start(tensors[i]), start(tensors[j])) })
	for k := 1; k < len(order); k++ {
		if overlap(tensors[order[k-1]], tensors[order[k]]) {
			return fmt.Errorf("tensors %d and %d overlap; list their memory once", order[k-1], order[k])
		}
	}
	return nil
}

// checkSentApart refuses an exchange that would overwrite what it has yet to send.
func checkSentApart(sends, receives []transport.Message) error {
	type use struct {
		from, to      uintptr
		rank, written int
	}
	var uses []use
	for written, messages := range [][]transport.Message{sends, receives} {
		for _, m := range messages {
			for _, t := range m.Tensors {
				if t.Size() > 0 {
					uses = append(uses, use{start(t), start(t) + uintptr(t.Size()), m.Rank, written})
				}
			}
		}
	}
	slices.SortFunc(uses, func(a, b use) int { return cmp.Compare(a.from, b.from) })
	var furthest [2]use // Of those sent, and of those received.
	for _, u := range uses {
		if u.to > furthest[u.written].to {
			furthest[u.written] = u
		}
		if furthest[1-u.written].to > u.from {
			return fmt.Errorf("a tensor that it receives from rank %d overlaps one that it sends to rank %d; receive into other memory",
				furthest[1].rank, furthest[0].rank)
		}
	}
	return nil
}

// split checks partitions, and returns their two sides.
func (g *group) split(partitions []transport.Partition) (wholes, parts []transport.Tensor, err error) {
	for i, p := range partitions {
		switch err = cmp.Or(checkTensor(p.Whole), checkTensor(p.Part)); {
		case err != nil:
		case p.Whole.DType != p.Part.DType:
			err = fmt.Errorf("its Whole is %s, and its Part %s", p.Whole.DType, p.Part.DType)
		case p.Whole.Size() != p.Part.Size()*int64(g.size):
			err = fmt.Errorf("its Whole has %d bytes, but %d Parts of %d bytes make %d", p.Whole.Size(), g.size, p.Part.Size(), p.Part.Size()*int64(g.size))
		case overlap(p.Whole, p.Part) && start(p.Part) != start(p.Whole)+uintptr(p.Part.Size())*uintptr(g.rank):
			err = errors.New("its Part overlaps its Whole, but is not this rank's share of it")
		}
		if err != nil {
			return nil, nil, fmt.Errorf("tensor %d: %w", i, err)
		}
		wholes, parts = append(wholes, p.Whole), append(parts, p.Part)
	}
	return wholes, parts, nil
}

func (g *group) checkMessages(messages []transport.Message) error {
	for _, m := range messages {
		if m.Rank == g.rank {
			return errors.New("a rank cannot send to itself, or receive from itself")
		}
		if err := cmp.Or(g.checkRank("peer", m.Rank), checkTensors(m.Tensors)); err != nil {
			return err
		}
	}
	return nil
}
