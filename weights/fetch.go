package weights

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights/internal/box"
)

// A content is one version of a receiver's shards.
type content struct {
	version, origin uint64
	era             int
	chunkSize       int64
	*plan
	sums []uint64 // One for each chunk.
	into *holding // Where it is staged.
}

// A fetch stages one version. It is safe for concurrent use.
type fetch struct {
	*content
	options
	publishers *publishers
	summer     summer
	// direct means that it copies from the publishers' memory itself.
	direct bool
	// A chunk whose checksum is among heldSums may be unchanged, and is first looked for in live.
	live     *holding
	heldSums map[uint64]struct{}

	mu       sync.Mutex
	landed   []bool        // A chunk that has landed is verified, and has its sum.
	progress chan struct{} // Closed and replaced as chunks land.
	result   Result
}

// An upstream is the publishing ranks, or a relay.
type upstream interface {
	// sourceOf is equal for the chunks that one peer has.
	sourceOf(chunk int) int
	// locate waits until a bucket of chunks can be read, and says from whom, and what they hold.
	locate(ctx context.Context, bucket []int) (from *peer, sums []uint64, err error)
	placeOf(chunk) *datapb.WeightsPlace
}

// run takes what has not landed from the parent that rank 0 names, and from another each time that one fails.
func (f *fetch) run(ctx context.Context, join *datapb.WeightsJoin) error {
	for {
		reply, err := f.publishers.leader.ask(ctx, &datapb.WeightsRequest{Request: &datapb.WeightsRequest_Join{Join: join}})
		switch {
		case len(f.missing()) == 0:
			return nil
		case err != nil:
			return err
		case reply.Parent == nil:
			return f.pull(ctx, f.publishers)
		}
		parent, err := dialParent(ctx, f, reply.Parent)
		if err == nil {
			err = f.pull(ctx, parent)
			parent.close()
		}
		if _, theirs := errors.AsType[*transport.PeerError](err); !theirs || ctx.Err() != nil {
			return err
		}
		f.note(fmt.Sprint("a relay failed: ", err))
	}
}

// missing returns the numbers of the chunks that have not landed.
func (f *fetch) missing() (chunks []int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, landed := range f.landed {
		if !landed {
			chunks = append(chunks, i)
		}
	}
	return chunks
}

func (f *fetch) pull(ctx context.Context, up upstream) error {
	size := f.bucketFor(f.into)
	if f.bucketSize <= 0 && f.direct {
		size = max(size, localBucket)
	}
	return f.eachChanged(ctx, up, size, func(ctx context.Context, from *peer, changed []int) error {
		if err := f.read(ctx, from, up, changed); err != nil {
			return err
		}
		bad, bytes, err := f.verify(changed)
		f.count(from.Backend(), from.Peer().String(), bytes)
		if err == nil && len(bad) > 0 {
			c := f.chunks[bad[0]]
			err = from.blame(damaged(f.into.parts[c.want].spec, c.box))
		}
		return err
	})
}

// eachChanged learns the checksums of the missing chunks, a bucket at a time.
// It lands those that the receiver holds already, and leaves the others to move.
func (f *fetch) eachChanged(ctx context.Context, up upstream, size int64, move func(context.Context, *peer, []int) error) error {
	buckets := pack(f.missing(), size, func(i int) (int64, int) { return f.chunks[i].box.Bytes(), up.sourceOf(i) })
	return each(ctx, buckets, func(ctx context.Context, bucket []int) error {
		from, sums, err := up.locate(ctx, bucket)
		if err != nil {
			return err
		}
		var changed, likely []int
		for at, i := range bucket {
			f.sums[i] = sums[at]
			if _, held := f.heldSums[sums[at]]; held {
				likely = append(likely, i)
			} else {
				changed = append(changed, i)
			}
		}
		if likely, err = f.reuse(likely); err != nil || len(likely)+len(changed) == 0 {
			return err
		}
		return move(ctx, from, append(changed, likely...))
	})
}

// reuse takes chunks from the tensors in use, and returns those that were not there after all.
func (f *fetch) reuse(chunks []int) (changed []int, _ error) {
	if len(chunks) == 0 {
		return nil, nil
	}
	if f.into != f.live {
		var copies copier
		for _, i := range chunks {
			copies.add(f.chunks[i].box, f.chunks[i].in(f.into).place, f.chunks[i].in(f.live).place)
		}
		if err := copies.flush(); err != nil {
			return nil, err
		}
	}
	changed, bytes, err := f.verify(chunks)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.result.Unchanged += bytes
	return changed, err
}

func (f *fetch) read(ctx context.Context, from *peer, up upstream, chunks []int) error {
	var pieces []transport.Piece
	for _, i := range chunks {
		here, there := f.chunks[i].in(f.into), up.placeOf(f.chunks[i])
		for run := range box.Runs(here.box, here.view, box.View{Origin: there.Origin, Strides: there.Strides}) {
			if len(pieces) == maxRuns {
				if err := from.Read(ctx, pieces, transport.After{}); err != nil {
					return err
				}
				pieces = pieces[:0]
			}
			pieces = append(pieces, transport.Piece{
				Local: here.region, LocalOffset: run.To, Remote: transport.Region(there.Region), RemoteOffset: run.From, Length: run.Length,
			})
		}
	}
	return from.Read(ctx, pieces, transport.After{})
}

// verify lands the chunks that have their checksums in their final place. It returns the others, and how many bytes have landed.
func (f *fetch) verify(chunks []int) (bad []int, bytes int64, _ error) {
	blocks := make([]block, len(chunks))
	for at, i := range chunks {
		blocks[at] = f.chunks[i].in(f.into)
	}
	sums, err := f.summer.sum(blocks)
	if err != nil {
		return nil, 0, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for at, i := range chunks {
		if f.landed[i] = sums[at] == f.sums[i]; f.landed[i] {
			bytes += blocks[at].box.Bytes()
		} else {
			bad = append(bad, i)
		}
	}
	close(f.progress)
	f.progress = make(chan struct{})
	return bad, bytes, nil
}

func (f *fetch) count(backend, from string, bytes int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.result.add(backend, from, bytes)
}

func (f *fetch) note(text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Contains(f.result.Notes, text) {
		f.result.Notes = append(f.result.Notes, text)
	}
}
