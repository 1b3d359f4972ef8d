package weights

import (
	"context"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// takeSeat is a receiver's part in a convoy. A failure of the group is only noted, since links can do the rest.
func (f *fetch) takeSeat(a *attempt) error {
	gpu, err := suit(a.over, f.into)
	seat := new(datapb.WeightsSeat)
	if err != nil {
		f.note(fmt.Sprint("the group is not used: ", err))
	} else {
		// What a lane lacks decides its buckets, so the checksums come first.
		if err := f.eachChanged(a.wanted, f.publishers, f.bucketFor(f.into), func(context.Context, *peer, []int) error { return nil }); err != nil {
			return err
		}
		seat = &datapb.WeightsSeat{
			Offer: a.offer.ID, Lane: f.lane, Machine: f.machine, BucketSize: f.bucketFor(f.into), Missing: make([]byte, (len(f.chunks)+7)/8),
		}
		for _, i := range f.missing() {
			seat.Missing[i/8] |= 1 << (i % 8)
		}
	}
	a.seated = true
	c, err := formConvoy(a.whole, a.over, seat)
	if err == nil && seat.Offer != "" {
		err = f.ride(a.whole, c, gpu)
	}
	if err != nil {
		a.over.Abort(err)
		f.note(fmt.Sprint("the group failed: ", err))
	} else if left := len(f.missing()); left > 0 && seat.Offer != "" {
		f.note(fmt.Sprintf("the group did not bring %d of %d chunks: their rank did not send this version in it, or they arrived damaged", left, len(f.chunks)))
	}
	return nil
}

func lacks(seat *datapb.WeightsSeat, chunk int) bool {
	return chunk/8 < len(seat.Missing) && seat.Missing[chunk/8]&(1<<(chunk%8)) != 0
}

// A delivery is a chunk, and who sends it to the head of a chain.
type delivery struct {
	chunk  int
	holder *datapb.ManifestHolder
	source int // In the group.
}

// schedule returns the buckets of what any receiver of a chain lacks. It is the same on each of them.
func (f *fetch) schedule(c *convoy, chain []int) [][]delivery {
	services := map[string]int{}
	for _, rank := range c.sources {
		services[c.seats[rank].Service] = rank
	}
	ranks, head := f.publishers.manifest.Ranks, c.seats[chain[0]]
	nearness := func(rank uint32) int {
		switch _, seated := services[ranks[rank].Service]; {
		case !seated:
			return 0
		case ranks[rank].Machine == head.Machine:
			return sameMachine
		}
		return elsewhere
	}
	var deliveries []delivery
	var holder *datapb.ManifestHolder
	for i, k := range f.chunks {
		if i == 0 || k.cut != f.chunks[i-1].cut {
			holder = f.pick(k.source, nearness)
		}
		if holder != nil && slices.ContainsFunc(chain, func(rank int) bool { return lacks(c.seats[rank], i) }) {
			deliveries = append(deliveries, delivery{i, holder, services[ranks[holder.Rank].Service]})
		}
	}
	return pack(deliveries, head.BucketSize, func(d delivery) (int64, int) { return f.chunks[d.chunk].box.Bytes(), d.source })
}

// order tells each publishing rank what to send to this chain.
func (f *fetch) order(ctx context.Context, c *convoy, buckets [][]delivery) error {
	lists := map[int][]*datapb.WeightsOrder{}
	for step, bucket := range buckets {
		order := &datapb.WeightsOrder{Step: uint32(step)}
		for _, d := range bucket {
			order.Cuts = append(order.Cuts, f.chunks[d.chunk].encode(d.holder))
		}
		lists[bucket[0].source] = append(lists[bucket[0].source], order)
	}
	for _, rank := range c.sources {
		if err := sendTo(ctx, c.group, rank, &datapb.WeightsOrders{Orders: lists[rank]}); err != nil {
			return err
		}
	}
	return nil
}

func (f *fetch) ride(ctx context.Context, c *convoy, gpu *cuda.Device) error {
	self := c.group.Rank()
	chain := c.chains[slices.IndexFunc(c.chains, func(chain []int) bool { return slices.Contains(chain, self) })]
	position, buckets := slices.Index(chain, self), f.schedule(c, chain)
	if position == 0 {
		if err := f.order(ctx, c, buckets); err != nil {
			return err
		}
	}
	loads := make([]load, len(buckets))
	for i, bucket := range buckets {
		for _, d := range bucket {
			loads[i] = append(loads[i], f.chunks[d.chunk].in(f.into))
		}
	}
	sender := func(step int) int {
		if position == 0 {
			return buckets[step][0].source
		}
		return chain[position-1]
	}
	return inTurns(f.into.endpoint, gpu, loads, func(i int, filling, full place) error {
		var sends, receives []transport.Message
		if i < len(loads) {
			receives = []transport.Message{{Rank: sender(i), Tensors: []transport.Tensor{loads[i].in(filling)}}}
		}
		if i == 0 {
			return c.group.Exchange(ctx, nil, receives)
		}
		if position+1 < len(chain) {
			sends = []transport.Message{{Rank: chain[position+1], Tensors: []transport.Tensor{loads[i-1].in(full)}}}
		}
		return together(func() error { return c.group.Exchange(ctx, sends, receives) }, func() error {
			bytes, err := f.unload(c.seats[self], buckets[i-1], loads[i-1], full)
			f.count(c.group.Backend(), fmt.Sprintf("rank %d of the group", sender(i-1)), bytes)
			return err
		})
	})
}

// unload copies what this receiver lacks out of a bucket, and verifies it. What is damaged stays missing.
func (f *fetch) unload(seat *datapb.WeightsSeat, deliveries []delivery, l load, bucket place) (int64, error) {
	var copies copier
	var chunks []int
	l.shift(bucket, func(at int, packed place) {
		if lacks(seat, deliveries[at].chunk) {
			copies.add(l[at].box, l[at].place, packed)
			chunks = append(chunks, deliveries[at].chunk)
		}
	})
	if err := copies.flush(); err != nil {
		return 0, err
	}
	_, bytes, err := f.verify(chunks)
	return bytes, err
}
