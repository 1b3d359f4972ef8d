package weights

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// Send moves this rank's shards through a group, to the ranks that call Stage with [Over]. Each gets only its own bytes.
// Publishing ranks that are not in the group, or whose memory does not suit it, are read over links instead.
//
// Receivers go on over links after an error too, so it need not end the version. Only Retire says that they are done.
func (p *Publication) Send(ctx context.Context, group transport.Group) error {
	if group == nil {
		return fmt.Errorf("send weights version %d: there is no group", p.offer.Version)
	}
	if err := p.send(ctx, group); err != nil {
		return fmt.Errorf("send weights version %d over %s: %w", p.offer.Version, group.Backend(), err)
	}
	return nil
}

func (p *Publication) send(ctx context.Context, group transport.Group) error {
	entered, leave, refusal := p.server.enter(ctx, "the group of a Send")
	if refusal != nil {
		_, _ = gather(ctx, group, new(datapb.WeightsSeat)) // The others need not wait for this rank.
		return refusal
	}
	defer leave()
	ctx = entered

	seat := new(datapb.WeightsSeat)
	gpu, unsuited := suit(group, p.stock.memory)
	if unsuited == nil {
		seat.Offer, seat.Service = p.offer.ID, p.server.self.Service
	}
	c, err := formConvoy(ctx, group, seat)
	if err != nil {
		return err
	}
	loads, heads, err := p.takeOrders(ctx, c)
	if err == nil {
		err = inTurns(p.server.endpoint, gpu, loads, func(i int, filling, full place) error {
			return together(func() error {
				if i == 0 {
					return nil
				}
				return group.Send(ctx, heads[i-1], loads[i-1].in(full))
			}, func() error {
				var copies copier
				if i < len(loads) {
					loads[i].shift(filling, func(at int, packed place) { copies.add(loads[i][at].box, packed, loads[i][at].place) })
				}
				return copies.flush()
			})
		})
	}
	if err != nil {
		group.Abort(err)
	}
	return err
}

// takeOrders returns the loads that the lanes want of this rank, and the head that each is for, in the order to send them.
func (p *Publication) takeOrders(ctx context.Context, c *convoy) (loads []load, heads []int, _ error) {
	type order struct {
		*datapb.WeightsOrder
		head int
	}
	var orders []order
	for _, chain := range c.chains {
		list := new(datapb.WeightsOrders)
		if err := receiveFrom(ctx, c.group, chain[0], list); err != nil {
			return nil, nil, err
		}
		for _, o := range list.Orders {
			orders = append(orders, order{o, chain[0]})
		}
	}
	slices.SortStableFunc(orders, func(a, b order) int { return cmp.Compare(a.Step, b.Step) })
	for _, o := range orders {
		var l load
		for _, cut := range o.Cuts {
			chunk, b, err := p.stock.find(cut)
			if err != nil {
				return nil, nil, err
			}
			l = append(l, block{b, chunk.place})
		}
		loads, heads = append(loads, l), append(heads, o.head)
	}
	return loads, heads, nil
}
