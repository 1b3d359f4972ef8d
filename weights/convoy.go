package weights

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights/internal/box"
)

// A convoy moves a version through a group. All ranks first learn each other's seats. The receivers of a lane form a
// chain, whose head tells the publishing ranks what to pack into each bucket. At each step, a receiver takes one
// bucket and passes on the one before. Every rank makes its calls in order of step and then of lane, so none can deadlock.
type convoy struct {
	group   transport.Group
	seats   []*datapb.WeightsSeat
	sources []int   // The publishing ranks of this offer.
	chains  [][]int // Its receivers.
}

func formConvoy(ctx context.Context, group transport.Group, mine *datapb.WeightsSeat) (*convoy, error) {
	seats, err := gather(ctx, group, mine)
	c := &convoy{group: group, seats: seats}
	lanes := map[uint64]int{}
	for rank, seat := range seats {
		switch at, known := lanes[seat.Lane]; {
		case seat.Offer == "" || seat.Offer != mine.Offer:
		case seat.Service != "":
			c.sources = append(c.sources, rank)
		case known:
			c.chains[at] = append(c.chains[at], rank)
		default:
			lanes[seat.Lane], c.chains = len(c.chains), append(c.chains, []int{rank})
		}
	}
	for _, chain := range c.chains { // A chain visits each machine once.
		slices.SortStableFunc(chain, func(a, b int) int { return cmp.Compare(seats[a].Machine, seats[b].Machine) })
	}
	return c, err
}

// suit returns the GPU on which a group would take a holding's buckets, or nil for the host.
func suit(group transport.Group, h *holding) (*cuda.Device, error) {
	gpu, err := h.home()
	switch onGPUs := group.Backend() == "nccl"; {
	case err != nil:
		return nil, err
	case gpu != nil && !onGPUs:
		return nil, errors.New("it is on the host, and the tensors on a GPU")
	case gpu == nil && onGPUs:
		return nil, errors.New("it is on GPUs, and the tensors on the host")
	}
	return gpu, nil
}

// A load is the blocks in one bucket, which lie in it one after another.
type load []block

func (l load) bytes() (bytes int64) {
	for _, b := range l {
		bytes += b.box.Bytes()
	}
	return bytes
}

func (l load) in(bucket place) transport.Tensor {
	return transport.Tensor{Memory: bucket.Slice(bucket.view.Origin, l.bytes()), DType: transport.U8}
}

// shift calls move for each block, with its place in a bucket.
func (l load) shift(bucket place, move func(i int, packed place)) {
	offset := bucket.view.Origin
	for i, b := range l {
		move(i, place{bucket.bank, box.Dense(b.box, offset)})
		offset += b.box.Bytes()
	}
}

// inTurns runs the steps of a convoy on two buckets. In step i, one is filled with load i while
// the other, which has load i-1, is emptied. Both have finished before the buckets change roles.
func inTurns(endpoint transport.Endpoint, gpu *cuda.Device, loads []load, step func(i int, filling, full place) error) error {
	var size int64
	for _, l := range loads {
		size = max(size, padded(l.bytes()))
	}
	if size == 0 {
		return nil
	}
	both, err := allocate(endpoint, gpu, 2*size)
	if err != nil {
		return fmt.Errorf("make room for two buckets: %w", err)
	}
	defer both.free()
	filling, full := place{both, box.View{}}, place{both, box.View{Origin: size}}
	for i := 0; i <= len(loads) && err == nil; i++ {
		err = step(i, filling, full)
		filling, full = full, filling
	}
	return err
}

// together runs two functions at once, and waits for both.
func together(a, b func() error) error {
	other := make(chan error, 1)
	go func() { other <- b() }()
	err := a()
	return cmp.Or(err, <-other)
}
