package weights

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// An Offer tells receivers where to get a version. It is small plain data, to be
// passed in messages, and serves any number of receivers until it is retired.
type Offer struct {
	Version uint64
	// Source is the publisher, or its rank 0.
	Source transport.Address
	// ID tells apart the publications of one endpoint.
	ID string
	// Tensors and Bytes give the version's size.
	Tensors int
	Bytes   int64
}

// Publish offers tensors in the caller's memory as a version. It reads them once,
// for their checksums. The memory must not change until [Publication.Retire] or
// [Publication.Close] has returned; if it does, receivers get [ErrChecksum].
//
// With [Among], each rank gives its own shards, which may be none, and all get the same
// offer. If any rank fails or dies before it has given them, every rank gets an error.
func Publish(ctx context.Context, endpoint transport.Endpoint, version uint64, tensors []Tensor, opts ...Option) (*Publication, error) {
	var memory *holding
	tensors, err := checkTensors(tensors, true)
	if err == nil {
		memory, err = hold(endpoint, tensors)
	}
	return publish(ctx, version, memory, err, optionsOf(opts))
}

// PublishCheckpoint loads a checkpoint (see [Inspect]) and offers it as a version.
// The publication owns that memory, and needs the files no longer.
func PublishCheckpoint(ctx context.Context, endpoint transport.Endpoint, version uint64, path string, opts ...Option) (*Publication, error) {
	o := optionsOf(opts)
	memory, err := loadCheckpoint(ctx, endpoint, path, o)
	return publish(ctx, version, memory, err, o)
}

// publish takes over a holding, or tells the other ranks why there is none.
func publish(ctx context.Context, version uint64, memory *holding, err error, o options) (*Publication, error) {
	var s *stock
	if err == nil {
		if s, err = takeStock(ctx, memory, version, o); err != nil {
			memory.close()
		}
	}
	var p *Publication
	if err == nil {
		p, err = newPublication(s, o, memory.close)
	}
	if err = assemble(ctx, p, err, o.among); err != nil {
		return nil, fmt.Errorf("publish weights version %d: %w", version, err)
	}
	return p, nil
}

// assemble makes one offer of the ranks' publications, or closes this rank's. A rank that
// has none takes part with its failure, so that the others need not wait for it.
func assemble(ctx context.Context, p *Publication, failure error, group transport.Group) (err error) {
	share := new(datapb.WeightsShare)
	if p != nil {
		defer func() {
			if err != nil {
				p.Close()
			}
		}()
		entered, leave, refusal := p.server.enter(ctx, "the other publishing ranks")
		if failure = refusal; failure == nil {
			defer leave()
			ctx, share.Manifest = entered, manifestOf(p.stock, p.server.self)
		}
	}
	share.Failure = failureOf(failure)

	verdict := new(datapb.WeightsVerdict)
	if group == nil || group.Rank() == 0 {
		if verdict, err = p.lead(ctx, group, share); err != nil {
			verdict = &datapb.WeightsVerdict{Failure: failureOf(err)}
		}
	} else {
		err = sendTo(ctx, group, 0, share)
	}
	if group != nil {
		told := broadcast(ctx, group, verdict)
		err = cmp.Or(err, told, errorOf(verdict.Failure))
	}
	if err = cmp.Or(failure, err); err != nil {
		return err
	}
	p.offer = Offer{
		Version: p.stock.version, Source: addressOf(verdict.Leader), ID: verdict.Leader.GetService(), Tensors: int(verdict.Tensors), Bytes: verdict.Bytes,
	}
	return nil
}

// lead is rank 0's part: it merges the shares, and shows the manifest. The publication is nil if its own share is a failure.
func (p *Publication) lead(ctx context.Context, group transport.Group, own *datapb.WeightsShare) (*datapb.WeightsVerdict, error) {
	ranks, merger := 1, newMerger(own.Manifest)
	if group != nil {
		ranks = group.Size()
	}
	var refusal error
	for rank := range ranks {
		share := own
		if rank > 0 {
			share = new(datapb.WeightsShare)
			if err := receiveFrom(ctx, group, rank, share); err != nil {
				return nil, fmt.Errorf("wait for the shards of rank %d: %w", rank, err)
			}
		}
		switch flaw := cmp.Or(errorOf(share.Failure), checkShare(share.Manifest)); {
		case refusal != nil:
		case flaw != nil:
			refusal = &transport.RankError{Rank: rank, Err: flaw}
		case share.Manifest.Ranks[0].HostPort == "" && ranks > 1:
			refusal = &transport.RankError{Rank: rank, Err: errors.New("its endpoint does not listen, so no receiver could reach it")}
		default:
			refusal = merger.add(share.Manifest)
		}
	}
	if refusal != nil {
		return nil, refusal
	}
	manifest, err := merger.finish()
	if err == nil {
		err = p.server.show(manifest)
	}
	if err == nil {
		err = p.enlist(ctx, manifest.Ranks)
	}
	return &datapb.WeightsVerdict{Leader: p.server.self, Tensors: int64(len(merger.tensors)), Bytes: merger.bytes}, err
}
