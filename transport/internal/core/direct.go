package core

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/muster/muster/transport"
)

// readDirectly has the path read the pieces, which needs nothing of the peer.
//
// So the peer cannot hold its memory still meanwhile: it may deregister it, and a
// NIC may even give its key to another region. What was read counts only if the
// peer says afterwards that the regions still stand.
func (l *link) readDirectly(ctx context.Context, pieces []transport.Piece, bytes int64) error {
	segments := segmentsOf(pieces)
	wanted := map[transport.Region]*loan{}
	for _, s := range segments {
		wanted[s.Pieces[0].Remote] = nil
	}
	err := l.move(ctx, segments, wanted, l.path.Read)
	if errors.Is(err, ErrStage) || errors.Is(err, transport.ErrStale) || errors.Is(err, transport.ErrOutOfRange) {
		return err
	}
	if err != nil {
		bytes = 0
	}
	// A path's own error is often only the symptom of a region or a peer that has gone.
	if gone := l.confirm(ctx, slices.Collect(maps.Keys(wanted)), bytes); gone != nil {
		return gone
	}
	return err
}

// writeSlot has the path write a batch from its slot to the peer's.
func (l *link) writeSlot(b *batch) error {
	whole := []transport.Piece{{Local: b.slot.region, Remote: b.into, Length: b.bytes}}
	return l.move(l.life, segmentsOf(whole), map[transport.Region]*loan{b.into: nil},
		func(ctx context.Context, segments []Segment) error { return l.path.Write(ctx, segments[0]) })
}

// segmentsOf cuts pieces wherever a region changes.
func segmentsOf(pieces []transport.Piece) (segments []Segment) {
	for len(pieces) > 0 {
		n := 1
		for n < len(pieces) && pieces[n].Local == pieces[0].Local && pieces[n].Remote == pieces[0].Remote {
			n++
		}
		segments, pieces = append(segments, Segment{Pieces: pieces[:n]}), pieces[n:]
	}
	return segments
}

// move holds the regions at both ends of the segments while a call of the path uses them.
func (l *link) move(
	ctx context.Context, segments []Segment, remote map[transport.Region]*loan, call func(context.Context, []Segment) error,
) error {
	defer l.repay(remote)
	if err := l.borrow(ctx, remote); err != nil {
		return err
	}
	bounded, cancel := l.bound(ctx)
	defer cancel(nil)
	local := &claim{entries: map[transport.Region]*entry{}, cancel: cancel}
	for _, s := range segments {
		local.entries[s.Pieces[0].Local] = nil
	}
	l.endpoint.regions.claim(local)
	defer l.endpoint.regions.release(local)

	for i := range segments {
		s := &segments[i]
		to, from := local.entries[s.Pieces[0].Local], remote[s.Pieces[0].Remote]
		if to == nil {
			return stale("local", s.Pieces[0].Local)
		}
		s.Local, s.Remote = to.registrations[l.backend], from.Import
		for j := range s.Pieces {
			p := &s.Pieces[j]
			if at := (span{p.Remote, p.RemoteOffset, p.Length}); !at.within(from.size) {
				return (&fault{at, from.size}).describe("its")
			}
		}
	}
	err := call(bounded, segments)
	if err != nil && bounded.Err() != nil {
		return causeOf(ctx, bounded)
	}
	return err
}
