package kvcache

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// A peer is one link and the transfers that end with it. It has its own
// goroutines and queue, so a slow peer holds up no other.
type peer struct {
	engine *Engine
	link   transport.Link
	posted chan struct{}
	gone   chan struct{}

	// Guarded by the engine's mutex.
	dialled  transport.Address
	lost     error
	outbox   []outgoing
	pushes   map[uint64]*Push
	arrivals map[uint64]*Arrival // Those whose push has begun.
}

type outgoing struct {
	notice *datapb.CacheNotice
	after  transport.After
}

func (e *Engine) addPeer(link transport.Link) (*peer, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil, errEngineClosed
	}
	p := &peer{
		engine: e, link: link, posted: make(chan struct{}, 1), gone: make(chan struct{}),
		dialled: link.Peer(), pushes: map[uint64]*Push{}, arrivals: map[uint64]*Arrival{},
	}
	e.peers = append(e.peers, p)
	e.running.Go(func() { p.drop(p.receiveLoop()) })
	e.running.Go(func() {
		// If the link has ended, the notices that came before its end must be handled first.
		if err := p.sendLoop(); err != nil && link.Err() == nil {
			p.drop(err)
		}
	})
	return p, nil
}

func (p *peer) answersTo(address transport.Address) bool {
	if address.Generation != 0 {
		return address.Generation == p.link.Peer().Generation
	}
	return address.HostPort == p.link.Peer().HostPort || address.HostPort == p.dialled.HostPort
}

// post queues a notice without blocking. The caller holds the engine's mutex.
func (p *peer) post(notice *datapb.CacheNotice, after transport.After) {
	if p.lost != nil {
		return
	}
	p.outbox = append(p.outbox, outgoing{notice, after})
	select {
	case p.posted <- struct{}{}:
	default:
	}
}

func (p *peer) sendLoop() (err error) {
	var queue []outgoing
	var encoded []byte
	for {
		select {
		case <-p.posted:
		case <-p.gone:
			return nil
		}
		p.engine.mu.Lock()
		queue, p.outbox = p.outbox, queue[:0]
		p.engine.mu.Unlock()
		for _, next := range queue {
			if encoded, err = (proto.MarshalOptions{}).MarshalAppend(encoded[:0], next.notice); err != nil {
				return err
			}
			if err := p.link.Send(context.Background(), encoded, next.after); err != nil {
				return err
			}
		}
		clear(queue)
	}
}

func (p *peer) receiveLoop() error {
	for {
		encoded, err := p.link.Receive(context.Background())
		if err != nil {
			return err
		}
		var notice datapb.CacheNotice
		if err := proto.Unmarshal(encoded, &notice); err != nil {
			return p.blame(fmt.Errorf("it sent a malformed notice: %w", err))
		}
		p.dispatch(&notice)
	}
}

// dispatch ignores notices about transfers that have ended here: they crossed the abort.
func (p *peer) dispatch(notice *datapb.CacheNotice) {
	p.engine.mu.Lock()
	defer p.engine.mu.Unlock()
	switch step := notice.Step.(type) {
	case *datapb.CacheNotice_Begin:
		p.begin(notice.Push, step.Begin)
	case *datapb.CacheNotice_Layer, *datapb.CacheNotice_Held, *datapb.CacheNotice_SourceAbort:
		if a := p.arrivals[notice.Push]; a != nil {
			a.handle(notice)
		}
	default:
		if push := p.pushes[notice.Push]; push != nil {
			push.handle(notice)
		}
	}
}

// drop ends the link and all that depends on it.
func (p *peer) drop(cause error) {
	defer p.link.Close()
	e := p.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if p.lost != nil {
		return
	}
	if p.lost = cause; e.closed {
		p.lost = errEngineClosed
	}
	e.peers = slices.DeleteFunc(e.peers, func(other *peer) bool { return other == p })
	for _, push := range p.pushes {
		push.peerLost()
	}
	for _, a := range e.expected {
		if a.peer == p {
			a.abort(p.lost)
		}
	}
	close(p.gone)
}

func (p *peer) blame(err error) error { return &transport.PeerError{Peer: p.link.Peer(), Err: err} }
