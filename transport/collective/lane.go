package collective

import (
	"cmp"
	"context"
	"iter"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// A lane passes the chunks of a large call from one peer to another. The sender of a
// chunk offers it, and the receiver reads it and says that it has taken it.
type lane struct {
	*group
	index          int // Whose staging memory it uses.
	from, to       *peer
	offers, takens topic
	reduction      transport.Reduction

	offered, taken int // Chunks.
	// lent has the parts of tensors that are registered in place of the slots.
	lent [slotsPerLane]transport.Region
}

// chunkTopics returns those of a lane of the ring, or with laneCount those of messages.
func chunkTopics(lane int) (offers, takens topic) {
	return topicChunks + topic(2*lane), topicChunks + topic(2*lane+1)
}

// A hop is what one rank does with one chunk.
type hop struct {
	offset, size int64
	// receive starts from the previous rank's chunk, and forward offers the outcome to the next.
	receive, forward bool
	// mine, if set, is this rank's contribution, and result where the outcome is kept.
	mine, result *flat
}

// home returns the tensor's own memory if the hop can do without a slot, which saves a copy.
// A peer over shm maps only the slots.
func (l *lane) home(h hop) []byte {
	switch {
	case !l.staging.lends || h.forward && l.to.mapped():
		return nil
	case !h.receive && h.result == nil:
		return h.mine.contiguous(h.offset, h.size)
	case h.mine == nil || h.mine == h.result:
		return h.result.contiguous(h.offset, h.size)
	}
	return nil
}

// A place is registered memory.
type place struct {
	bytes  []byte
	region transport.Region
	offset int64
}

func (l *lane) do(ctx context.Context, h hop) (err error) {
	if h.size <= 0 {
		return nil
	}
	if err := cmp.Or(l.settle(ctx, slotsPerLane-1), ctx.Err()); err != nil {
		return err
	}
	turn := l.offered % slotsPerLane
	chunk := l.staging.slot(l.index, turn, h.size)
	if home := l.home(h); home == nil {
		err = l.fill(ctx, h, chunk)
	} else {
		chunk, err = l.fillHome(ctx, h, home, chunk, turn)
	}
	if err != nil {
		return err
	}
	if h.mine != nil && h.result != nil {
		h.result.finish(chunk.bytes, h.offset, l.reduction, l.size)
	}
	if h.forward {
		l.offered++
		offer := &datapb.GroupNotice{Region: uint64(chunk.region), Offset: chunk.offset}
		if chunk.region == l.staging.region {
			offer.File = l.staging.file
		}
		if err := l.tell(ctx, l.to, l.offers, offer); err != nil {
			return err
		} else if offer.File != nil && l.to.mapped() {
			l.to.countMapped(true, chunk)
		}
	}
	if h.result == nil || chunk.region != l.staging.region {
		return nil
	}
	return h.result.unpack(chunk.bytes, h.offset)
}

func (l *lane) fill(ctx context.Context, h hop, chunk place) error {
	if h.receive {
		if err := l.take(ctx, chunk); err != nil {
			return err
		}
	}
	switch {
	case h.mine == nil:
		return nil
	case h.receive:
		return h.mine.foldInto(chunk.bytes, h.offset, l.reduction, l.staging.scratch(l.index))
	}
	return h.mine.pack(chunk.bytes, h.offset)
}

// fillHome is fill for a chunk that stays in its tensor.
func (l *lane) fillHome(ctx context.Context, h hop, home []byte, slot place, turn int) (chunk place, err error) {
	l.recall(turn)
	if l.lent[turn], err = l.endpoint.Register(transport.Memory{Host: home}); err != nil {
		return chunk, err
	}
	switch chunk = (place{bytes: home, region: l.lent[turn]}); {
	case !h.receive:
	case h.mine == nil:
		err = l.take(ctx, chunk)
	default:
		if err = l.take(ctx, slot); err == nil {
			h.mine.fold(home, slot.bytes, h.offset, l.reduction)
		}
	}
	return chunk, err
}

// take reads the next chunk that is offered.
func (l *lane) take(ctx context.Context, into place) error {
	offer, err := l.hear(ctx, l.from, l.offers)
	if err != nil {
		return err
	}
	// Two ranks that dialled each other at once may differ on the back end, so the offer says where its chunk is.
	if l.from.mapped() && offer.File != nil {
		// A link's Read would cost a round trip, and leave the bytes outside the cache.
		var slots []byte
		if slots, err = l.staging.attach(l.from.rank, offer.File); err == nil {
			if offer.Offset < 0 || offer.Offset > int64(len(slots)-len(into.bytes)) {
				return l.blame(l.from.rank, breach("a chunk outside its slots"))
			}
			copy(into.bytes, slots[offer.Offset:])
			l.from.countMapped(false, into)
		}
	} else {
		err = l.from.link.Read(ctx, []transport.Piece{{
			Local: into.region, LocalOffset: into.offset, Remote: transport.Region(offer.Region), RemoteOffset: offer.Offset, Length: int64(len(into.bytes)),
		}}, transport.After{})
	}
	if err != nil {
		return l.suspect(ctx, l.from, err)
	}
	return l.tell(ctx, l.from, l.takens, new(datapb.GroupNotice))
}

// settle waits until at most so many of the lane's offers have yet to be taken.
func (l *lane) settle(ctx context.Context, open int) error {
	for ; l.offered-l.taken > open; l.taken++ {
		if _, err := l.hear(ctx, l.to, l.takens); err != nil {
			return err
		}
	}
	return nil
}

func (l *lane) recall(turn int) {
	if l.lent[turn] != 0 {
		l.endpoint.Deregister(l.lent[turn])
		l.lent[turn] = 0
	}
}

// travel makes some hops. Whatever comes of them, the tensors are then the caller's again.
func (l *lane) travel(ctx context.Context, hops iter.Seq[hop]) error {
	for turn := range l.lent {
		defer l.recall(turn)
	}
	for h := range hops {
		if err := l.do(ctx, h); err != nil {
			return err
		}
	}
	return l.settle(ctx, 0)
}
