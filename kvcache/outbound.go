package kvcache

import (
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/pb/datapb"
)

// An outbound is the source's end of a leg. All in this file needs the engine's mutex.
type outbound struct {
	leg
	departure *Departure
	accepted  bool
	arrived   bool // The destination has it all, and has been told that it is good.
	bytes     int64
}

// serve gives a peer's pull to the offer or the cache that it asks for, if that is there yet.
func (l *link) serve(number uint64, ask *datapb.CacheAsk, load int) (taken bool, err error) {
	e := l.engine
	if ask.Key != "" {
		return true, l.serveByKey(number, ask, load)
	}
	if err := e.mayDo(Prefill); err != nil {
		return false, err
	}
	d, rank, size := e.offered[ask.Request], ask.GetDestination().GetRank(), ask.GetDestination().GetSize()
	if d == nil {
		return false, l.late(missedKey{Prefill, ask.Request}, rank)
	}
	i := slices.IndexFunc(d.legs, func(out *outbound) bool { return int64(out.rank) == rank })
	switch {
	case !slices.Contains(d.peerIDs, l.peer) && !slices.Contains(d.peerIDs, ""):
		return false, fmt.Errorf("%w from %s: it is offered to %q", ErrNotExpected, l.name(), d.peerIDs)
	case size != int64(len(d.peerIDs)) || i < 0:
		err := fmt.Errorf("%w: %s pulls as rank %d of TP %d; %s offers to its share of %d Peers, from a cache with %s",
			ErrMismatch, l.name(), rank, size, e.id, len(d.peerIDs), d.layout.Geometry)
		d.abort(err)
		return false, err
	case d.peerIDs[rank] != "" && d.peerIDs[rank] != l.peer:
		return false, fmt.Errorf("%w from %s: it is offered to %s as rank %d", ErrNotExpected, l.name(), d.peerIDs[rank], rank)
	case d.legs[i].begun:
		return false, fmt.Errorf("%w twice: %s has pulled it as rank %d", ErrNotExpected, d.legs[i].link.name(), rank)
	}
	d.legs[i].begin(l, number)
	return true, nil
}

// serveByKey makes a departure that no application waits for.
func (l *link) serveByKey(number uint64, ask *datapb.CacheAsk, load int) error {
	n, err := l.engine.find(ask.Key)
	if err != nil {
		return err
	}
	d, destination := n.cache.newDeparture("serve"), ask.GetDestination()
	d.id, d.layout, d.local = clip(ask.Request), n.cache.layout, l.peer == l.engine.id
	if d.selection, err = n.resolve(decodeSelection(ask.GetSelection())); err != nil {
		return err
	}
	if err := l.carry(load); err != nil {
		return err
	}
	d.onFinish = func() { l.load -= load }
	if err := d.setOut(start{legs: []leg{{rank: int(destination.GetRank())}}}); err != nil {
		d.onFinish()
		return err
	}
	d.peerCount = int(destination.GetSize())
	d.announce([]Layers{{Count: d.layers.Count}})
	d.legs[0].begin(l, number)
	return nil
}

func (out *outbound) post(notice *datapb.CacheNotice) {
	notice.Leg = out.number
	out.link.post(notice)
}

// begin tells the destination where the blocks are, and which layers are ready so far.
func (out *outbound) begin(l *link, number uint64) {
	d := out.departure
	out.link, out.number, out.begun, l.outbound[number] = l, number, true, out
	out.post(&datapb.CacheNotice{Step: &datapb.CacheNotice_Begin{Begin: d.encode(d.id, encodeRank(out.rank, d.peerCount))}})
	out.announce(d.ready.ranges(true))
}

func (out *outbound) announce(layers []Layers) {
	for _, l := range layers {
		out.departure.startClock()
		out.post(&datapb.CacheNotice{Step: &datapb.CacheNotice_Layers{Layers: l.encode()}})
	}
}

func (out *outbound) handle(notice *datapb.CacheNotice) {
	d := out.departure
	switch step := notice.Step.(type) {
	case *datapb.CacheNotice_Accepted:
		if out.accepted {
			return
		}
		out.accepted = true
		if d.accepted != nil && !slices.ContainsFunc(d.legs, func(out *outbound) bool { return !out.accepted }) {
			close(d.accepted)
		}
	case *datapb.CacheNotice_Arrived:
		if !d.ready.whole() {
			d.abort(out.link.blame(errors.New("it claims layers that were not written")))
			return
		}
		// Ending only on the answer keeps a source that exits at once from losing this notice.
		out.arrived, out.bytes = true, step.Arrived
		out.post(&datapb.CacheNotice{Step: &datapb.CacheNotice_Held{Held: true}})
	case *datapb.CacheNotice_Finished:
		if out.arrived {
			out.succeed()
		}
	case *datapb.CacheNotice_DestinationAbort:
		out.close()
		d.abort(out.link.blame(abortError{step.DestinationAbort}))
	}
}

func (out *outbound) succeed() {
	d := out.departure
	out.close()
	if d.count(out.link, out.bytes); !slices.ContainsFunc(d.legs, func(out *outbound) bool { return !out.over }) {
		d.conclude()
	}
}

func (out *outbound) close() {
	if out.begun && !out.over {
		delete(out.link.outbound, out.number)
	}
	out.over = true
}
