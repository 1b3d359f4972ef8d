package weights

import (
	"context"
	"fmt"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// How near a publishing rank is to a receiver.
const (
	elsewhere = 1 + iota
	sameMachine
	sameMemory // One GPU's, or the host's.
)

// publishers is a receiver's view of the ranks that offer a version. It links to each when it first needs it.
type publishers struct {
	offer    Offer
	manifest datapb.Manifest
	leader   *peer
	links    []chan *peer // Each holds its rank's peer, or nil, while nobody is dialling.

	// Set by choose.
	plan    *plan
	holders map[*datapb.ManifestPart]*datapb.ManifestHolder
}

// dialPublishers reads an offer's manifest. Until close, the version is not retired unless by force.
func dialPublishers(ctx context.Context, endpoint transport.Endpoint, offer Offer) (*publishers, error) {
	leader, err := dial(ctx, endpoint, offer.Source, offer.ID)
	if err != nil {
		return nil, err
	}
	p := &publishers{offer: offer, leader: leader}
	if err = leader.readShown(ctx, &p.manifest); err == nil {
		err = leader.blame(checkManifest(&p.manifest))
	}
	if err == nil && p.manifest.Version != offer.Version {
		err = leader.blame(fmt.Errorf("the offer was altered: it is for version %d", p.manifest.Version))
	}
	if err != nil {
		leader.close()
		return nil, err
	}
	for range p.manifest.Ranks {
		link := make(chan *peer, 1)
		link <- leader
		p.links, leader = append(p.links, link), nil
	}
	return p, nil
}

// close returns the links' notes. It ends that of rank 0 last, since the others stop serving after that one.
func (p *publishers) close() (notes []string) {
	for rank := len(p.links) - 1; rank >= 0; rank-- {
		if link := <-p.links[rank]; link != nil {
			notes = append(notes, link.Notes()...)
			link.close()
		}
	}
	return notes
}

func (p *publishers) overSHM() bool { return p.leader.Backend() == "shm" }

// choose picks the nearest copy of each part of a plan, and returns how near the farthest of those is.
func (p *publishers) choose(plan *plan, self *datapb.WeightsServer) (farthest int) {
	nearness := func(rank uint32) int {
		switch other := p.manifest.Ranks[rank]; {
		case other.Machine != self.Machine:
			return elsewhere
		case other.Gpu != self.Gpu:
			return sameMachine
		}
		return sameMemory
	}
	p.plan, p.holders, farthest = plan, map[*datapb.ManifestPart]*datapb.ManifestHolder{}, sameMemory
	for _, c := range plan.cuts {
		p.holders[c.source] = plan.pick(c.source, nearness)
		farthest = min(farthest, nearness(p.holders[c.source].Rank))
	}
	return farthest
}

func (p *publishers) sourceOf(chunk int) int { return int(p.holders[p.plan.chunks[chunk].source].Rank) }

func (p *publishers) placeOf(c chunk) *datapb.WeightsPlace { return p.holders[c.source].Place }

func (p *publishers) locate(ctx context.Context, bucket []int) (*peer, []uint64, error) {
	from, err := p.link(ctx, p.sourceOf(bucket[0]))
	if err != nil {
		return nil, nil, err
	}
	sums, slices := make([]uint64, len(bucket)), new(datapb.WeightsCuts)
	var asked []int
	for at, i := range bucket {
		if c := p.plan.chunks[i]; c.whole {
			sums[at] = c.source.Checksums[c.index]
		} else {
			asked, slices.Cuts = append(asked, at), append(slices.Cuts, c.encode(p.holders[c.source]))
		}
	}
	if len(asked) > 0 {
		answers, err := from.askSums(ctx, &datapb.WeightsRequest{Request: &datapb.WeightsRequest_Cuts{Cuts: slices}}, len(asked))
		if err != nil {
			return nil, nil, err
		}
		for i, at := range asked {
			sums[at] = answers[i]
		}
	}
	return from, sums, nil
}

func (p *publishers) link(ctx context.Context, rank int) (link *peer, err error) {
	link = <-p.links[rank]
	defer func() { p.links[rank] <- link }()
	if link != nil {
		return link, nil
	}
	return dial(ctx, p.leader.endpoint, p.route(p.manifest.Ranks[rank]), p.manifest.Ranks[rank].Service)
}

// route returns a server's address, to be dialled from where the offer says.
func (p *publishers) route(server *datapb.WeightsServer) transport.Address {
	address := addressOf(server)
	address.Via = p.offer.Source.Via
	return address
}
