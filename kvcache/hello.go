package kvcache

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

const (
	// helloTimeout is for a peer whose endpoint answers and whose engine does not.
	helloTimeout = 30 * time.Second
	// maxLinks is how many links one peer may have. Two are usual, when both ends dial at once.
	maxLinks = 16
)

// awaitGreeting takes over a carrier. The greeting goes on if the caller gives up,
// since the peer may have started transfers of its own on the link by then.
func (e *Engine) awaitGreeting(ctx context.Context, carrier transport.Link, id string) (*link, error) {
	d := &outcome{done: make(chan struct{})}
	e.mu.Lock()
	err := e.usable()
	if err == nil {
		e.running.Go(func() {
			defer close(d.done)
			if d.link, d.err = e.greet(carrier, id); d.err != nil {
				carrier.Close()
			}
		})
	}
	e.mu.Unlock()
	if err != nil {
		carrier.Close()
		return nil, err
	}
	select {
	case <-d.done:
		return d.link, d.err
	case <-ctx.Done():
		return nil, &transport.PeerError{Peer: carrier.Peer(), Err: fmt.Errorf("its engine has not answered yet: %w", ctx.Err())}
	}
}

// greet is the dialler's half of a link's first exchange.
func (e *Engine) greet(carrier transport.Link, id string) (*link, error) {
	ctx, cancel := context.WithTimeout(e.life, helloTimeout)
	defer cancel()
	if err := carrier.Send(ctx, e.hello(id, nil), transport.After{}); err != nil {
		return nil, err
	}
	theirs, err := receiveHello(ctx, carrier)
	switch {
	case err != nil:
		return nil, err
	case theirs.Id != id:
		err = fmt.Errorf("%w: the engine there is %q, not %q", ErrWrongPeer, theirs.Id, id)
	case theirs.Refusal != nil:
		err = abortError{theirs.Refusal}
	}
	if err != nil {
		return nil, &transport.PeerError{Peer: carrier.Peer(), Err: err}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.addLink(carrier, theirs)
}

// accept is the listener's half, and lasts as long as the link. The link is in
// place before the dialler hears of it, so that either may then name the other by id.
func (e *Engine) accept(carrier transport.Link) {
	ctx, cancel := context.WithTimeout(e.life, helloTimeout)
	defer cancel()
	theirs, err := receiveHello(ctx, carrier)
	if err != nil {
		return
	}
	var l *link
	e.mu.Lock()
	if theirs.Wanted != e.id {
		err = ErrWrongPeer
	} else if l, err = e.addLink(carrier, theirs); err == nil {
		l.enqueue(e.hello("", nil))
	}
	e.mu.Unlock()
	if err == nil {
		<-l.closed
	} else if carrier.Send(ctx, e.hello("", encodeAbort(err)), transport.After{}) == nil {
		_, _ = carrier.Receive(ctx) // Closing before the dialler does could lose the refusal.
	}
}

func (e *Engine) hello(wanted string, refusal *datapb.CacheAbort) []byte {
	return mustMarshal(&datapb.CacheHello{Id: e.id, Generation: e.generation, Wanted: wanted, Refusal: refusal})
}

func receiveHello(ctx context.Context, carrier transport.Link) (*datapb.CacheHello, error) {
	encoded, err := carrier.Receive(ctx)
	if err != nil {
		return nil, err
	}
	hello := &datapb.CacheHello{}
	if err := cmp.Or(proto.Unmarshal(encoded, hello), checkName("its ID", hello.Id)); err != nil {
		return nil, &transport.PeerError{Peer: carrier.Peer(), Err: fmt.Errorf("it does not greet as an engine: %w", err)}
	}
	return hello, nil
}

// addLink needs the engine's mutex. It ends the links to an earlier engine of the same id.
func (e *Engine) addLink(carrier transport.Link, theirs *datapb.CacheHello) (*link, error) {
	if err := e.usable(); err != nil {
		return nil, err
	}
	switch others := e.links[theirs.Id]; {
	case theirs.Id == e.id && theirs.Generation != e.generation:
		return nil, fmt.Errorf("%w: both engines have the ID %q; give each its own", ErrWrongPeer, e.id)
	case len(others) > 0 && others[0].generation != theirs.Generation:
		e.dropLinks(theirs.Id, others[0].blame(fmt.Errorf("%w: it has restarted, or another engine has taken its ID", transport.ErrPeerLost)))
	case len(others) >= maxLinks:
		return nil, fmt.Errorf("all %d links between %s and %s are %w", maxLinks, e.id, theirs.Id, ErrBusy)
	}
	l := newLink(e, carrier, theirs)
	e.links[l.peer] = append(e.links[l.peer], l)
	for _, d := range e.dials {
		if l.peer != e.id && e.findLink(d.peer) == l { // A link to itself is not whole until both ends are here.
			d.met = l
			d.giveUp()
		}
	}
	return l, nil
}
