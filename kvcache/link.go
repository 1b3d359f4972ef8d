package kvcache

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/transport"
)

// A dial is a link that is being made. Callers that want the same peer wait for
// it, or a burst of first requests would leave a link behind for each.
type dial struct {
	done chan struct{}
	err  error
}

// Link links the engine to a peer's, unless they are linked already. Transfers
// link by themselves; calling it first takes the handshake off the first request.
func (e *Engine) Link(ctx context.Context, address transport.Address) error {
	_, err := e.peerAt(ctx, address)
	return err
}

func (e *Engine) peerAt(ctx context.Context, address transport.Address) (*peer, error) {
	for {
		e.mu.Lock()
		p, d, closed := e.findPeer(address), e.dials[address], e.closed
		first := !closed && p == nil && d == nil
		if first {
			d = &dial{done: make(chan struct{})}
			e.dials[address] = d
		}
		e.mu.Unlock()
		switch {
		case closed:
			return nil, errEngineClosed
		case p != nil:
			return p, nil
		case first:
			return e.runDial(ctx, address, d)
		}
		select {
		case <-d.done:
		case <-ctx.Done():
			return nil, &transport.PeerError{Peer: address, Err: fmt.Errorf("link: %w", ctx.Err())}
		}
		// Only a lost peer takes long to find out again. Another error may be the first caller's own.
		if errors.Is(d.err, transport.ErrPeerLost) {
			return nil, d.err
		}
	}
}

// runDial makes a link. Two engines that dial each other at once get two, and both work.
func (e *Engine) runDial(ctx context.Context, address transport.Address, d *dial) (p *peer, err error) {
	link, err := e.endpoint.Dial(ctx, address, service)
	if err == nil {
		if p, err = e.addPeer(link); err != nil {
			link.Close()
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil {
		p.dialled = address
	}
	d.err = err
	delete(e.dials, address)
	close(d.done)
	return p, err
}

func (e *Engine) findPeer(address transport.Address) *peer {
	for _, p := range slices.Backward(e.peers) {
		if p.link.Err() == nil && p.answersTo(address) {
			return p
		}
	}
	return nil
}
