package weights

import (
	"context"
	"errors"
	"slices"

	"github.com/muster/muster/internal/pb/datapb"
)

// openRelay serves the chunks of a fetch to later receivers of its lane, each as soon as it has landed.
func (f *fetch) openRelay() (*server, error) {
	relay, err := newServer(f.into, f.machine, f.answer)
	if err != nil {
		return nil, err
	}
	places := new(datapb.WeightsPlaces)
	for _, p := range f.into.parts {
		places.Places = append(places.Places, p.encode())
	}
	if err := relay.show(places); err != nil {
		relay.close()
		return nil, err
	}
	return relay, nil
}

// answer waits for a range of chunks to land, and returns their checksums.
func (f *fetch) answer(ctx context.Context, request *datapb.WeightsRequest) (*datapb.WeightsReply, error) {
	r := request.GetRange()
	if r == nil || r.First > r.End || int(r.End) > len(f.chunks) {
		return nil, errors.New("it was asked for chunks that its lane does not have")
	}
	for {
		f.mu.Lock()
		ready, progress := !slices.Contains(f.landed[r.First:r.End], false), f.progress
		f.mu.Unlock()
		if ready {
			return &datapb.WeightsReply{Checksums: f.sums[r.First:r.End]}, nil
		}
		select {
		case <-progress:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// A parent is a relay, as its child sees it.
type parent struct {
	*peer
	datapb.WeightsPlaces
}

func dialParent(ctx context.Context, f *fetch, relay *datapb.WeightsServer) (*parent, error) {
	link, err := dial(ctx, f.into.endpoint, f.publishers.route(relay), relay.Service)
	if err != nil {
		return nil, err
	}
	p := &parent{peer: link}
	err = link.readShown(ctx, &p.WeightsPlaces)
	fits := func(theirs *datapb.WeightsPlace, mine part) bool { return len(theirs.Strides) == len(mine.box.Size) }
	if err == nil && !slices.EqualFunc(p.Places, f.into.parts, fits) {
		err = link.blame(errors.New("it holds other shards"))
	}
	if err != nil {
		link.close()
		return nil, err
	}
	return p, nil
}

// sourceOf keeps a bucket within a short range, however few of those chunks are missing.
func (p *parent) sourceOf(chunk int) int { return chunk / (16 * maxChunks) }

func (p *parent) placeOf(c chunk) *datapb.WeightsPlace { return p.Places[c.want] }

func (p *parent) locate(ctx context.Context, bucket []int) (*peer, []uint64, error) {
	first, end := bucket[0], bucket[len(bucket)-1]+1
	request := &datapb.WeightsRequest_Range{Range: &datapb.WeightsRange{First: uint32(first), End: uint32(end)}}
	all, err := p.askSums(ctx, &datapb.WeightsRequest{Request: request}, end-first)
	if err != nil {
		return nil, nil, err
	}
	sums := make([]uint64, len(bucket))
	for at, i := range bucket {
		sums[at] = all[i-first]
	}
	return p.peer, sums, nil
}
