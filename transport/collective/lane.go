package collective

import (
	"context"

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

func (l *lane) do(ctx context.Context, h hop) error {
	if h.size <= 0 {
		return nil
	}
	if err := l.settle(ctx, slotsPerLane-1); err != nil {
		return err
	}
	at := int64(l.index*slotsPerLane+l.offered%slotsPerLane) * maxChunk
	chunk := l.staging.shared.Bytes()[at:][:h.size]
	if err := l.fill(ctx, h, chunk, at); err != nil {
		return err
	}
	if h.mine != nil && h.result != nil {
		h.result.finish(chunk, h.offset, l.reduction, l.size)
	}
	if h.forward {
		l.offered++
		if err := l.tell(ctx, l.to, l.offers, &datapb.GroupNotice{Region: uint64(l.staging.region), Offset: at}); err != nil {
			return err
		}
	}
	if h.result == nil {
		return nil
	}
	return h.result.unpack(chunk, h.offset)
}

func (l *lane) fill(ctx context.Context, h hop, chunk []byte, at int64) error {
	if !h.receive {
		if err := ctx.Err(); err != nil {
			return err
		}
		return h.mine.pack(chunk, h.offset)
	}
	if err := l.take(ctx, l.staging.region, at, h.size); err != nil || h.mine == nil {
		return err
	}
	return h.mine.foldInto(chunk, h.offset, l.reduction, l.staging.scratch(l.index))
}

// take reads the next chunk that is offered.
func (l *lane) take(ctx context.Context, into transport.Region, at, size int64) error {
	offer, err := l.hear(ctx, l.from, l.offers)
	if err != nil {
		return err
	}
	piece := transport.Piece{Local: into, LocalOffset: at, Remote: transport.Region(offer.Region), RemoteOffset: offer.Offset, Length: size}
	if err := l.from.link.Read(ctx, []transport.Piece{piece}, transport.After{}); err != nil {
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
