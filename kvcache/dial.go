package kvcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/transport"
)

// headStart is how long an address is tried alone, before the next is tried beside it.
const headStart = 250 * time.Millisecond

// A dial is a link that is being made. Callers that want the same peer wait for
// it, or a burst of first requests would leave a link behind for each.
type dial struct {
	peer   Peer
	giveUp context.CancelFunc
	met    *link // One that has come meanwhile, as when the peer dials too.
	outcome
}

// An outcome is set before done is closed.
type outcome struct {
	done chan struct{}
	link *link
	err  error
}

// linkTo returns a link to a peer, and makes one if need be.
func (e *Engine) linkTo(ctx context.Context, peer Peer) (*link, error) {
	for {
		l, err := e.shareDial(ctx, peer)
		if err == nil {
			if err = l.confirm(ctx); err != nil && ctx.Err() == nil {
				continue // It has ended, so it is not found again.
			}
		}
		if err != nil {
			return nil, fmt.Errorf("link to %.253q: %w", peer.ID, err)
		}
		return l, nil
	}
}

func (e *Engine) shareDial(ctx context.Context, peer Peer) (*link, error) {
	key := fmt.Sprintf("%#v", peer)
	for {
		e.mu.Lock()
		l, d, err := e.findLink(peer), e.dials[key], cmp.Or(e.usable(), checkName("a peer's ID", peer.ID))
		first := err == nil && l == nil && d == nil
		if first {
			d = &dial{peer: peer, outcome: outcome{done: make(chan struct{})}}
			ctx, d.giveUp = context.WithCancel(ctx)
			e.dials[key] = d
		}
		e.mu.Unlock()
		switch {
		case err != nil || l != nil:
			return l, err
		case first:
			return e.runDial(ctx, key, d)
		}
		select {
		case <-d.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		// Only a lost peer takes long to find out again. Another error may be the first caller's own.
		if d.err == nil || errors.Is(d.err, transport.ErrPeerLost) && !errors.Is(d.err, context.Canceled) && !errors.Is(d.err, context.DeadlineExceeded) {
			return d.link, d.err
		}
	}
}

// runDial makes a link. Two engines that dial each other at once get two, and both work.
func (e *Engine) runDial(ctx context.Context, key string, d *dial) (*link, error) {
	defer d.giveUp()
	defer context.AfterFunc(e.life, d.giveUp)()
	d.link, d.err = e.locateAndDial(ctx, d.peer)
	e.mu.Lock()
	defer e.mu.Unlock()
	if d.err != nil && d.met != nil {
		d.link, d.err = d.met, nil
	} else if d.err != nil {
		d.err = cmp.Or(e.usable(), d.err)
	}
	delete(e.dials, key)
	close(d.done)
	return d.link, d.err
}

// locateAndDial tries the peer's own addresses, and then those from locate for as long as that has news, up to twice.
func (e *Engine) locateAndDial(ctx context.Context, peer Peer) (l *link, err error) {
	if len(peer.Addresses) > 0 {
		l, err = e.race(ctx, peer)
	}
	for asked := 0; l == nil && asked < 2 && (err == nil || mayHaveMoved(err) && ctx.Err() == nil); asked++ {
		found, failure := e.locate(ctx, peer)
		if failure != nil {
			return nil, errors.Join(err, fmt.Errorf("resolve: %w", failure))
		}
		if len(found) == 0 || slices.Equal(found, peer.Addresses) {
			break
		}
		peer.Addresses = found
		e.mu.Lock()
		l, err = e.findLink(peer), nil
		e.mu.Unlock()
		if l == nil {
			l, err = e.race(ctx, peer)
		}
	}
	if l != nil || err != nil {
		return l, err
	}
	return nil, fmt.Errorf("%w, and it has no address: give one, or have it link to this engine first", ErrNotLinked)
}

// locate asks Resolve first: its answer is fresher than Link's, and a dead address may take seconds to fail.
func (e *Engine) locate(ctx context.Context, peer Peer) ([]transport.Address, error) {
	named := len(peer.Addresses) == 0 // By its ID alone.
	if named && peer.ID == e.id {
		return []transport.Address{e.endpoint.Address()}, nil // It serves without a listener too.
	}
	if e.config.Resolve != nil {
		if found, err := e.config.Resolve(ctx, peer.ID); err != nil || len(found) > 0 {
			return found, err
		}
	}
	if !named {
		return nil, nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.known[peer.ID], nil
}

func mayHaveMoved(err error) bool {
	return errors.Is(err, transport.ErrStale) || errors.Is(err, transport.ErrPeerLost) || errors.Is(err, transport.ErrNoService) ||
		errors.Is(err, transport.ErrWrongKey) || errors.Is(err, ErrWrongPeer)
}

// race dials a peer's addresses, each a little after the last. It greets one
// connection at a time, so that the peer never uses one that is then thrown away.
func (e *Engine) race(ctx context.Context, peer Peer) (*link, error) {
	type attempt struct {
		carrier transport.Link
		err     error
	}
	ctx, cancel := context.WithCancel(ctx)
	var dialling sync.WaitGroup
	defer dialling.Wait()
	defer cancel()

	delay := headStart
	if deadline, ok := ctx.Deadline(); ok {
		delay = min(delay, time.Until(deadline)/time.Duration(2*len(peer.Addresses)))
	}
	attempts, untried := make(chan attempt), peer.Addresses
	var errs []error
	for len(errs) < len(peer.Addresses) {
		var next <-chan time.Time
		if len(untried) > 0 {
			address := untried[0]
			untried, next = untried[1:], time.After(delay)
			dialling.Go(func() {
				carrier, err := e.endpoint.Dial(ctx, address, service)
				select {
				case attempts <- attempt{carrier, err}:
				case <-ctx.Done():
					if err == nil {
						carrier.Close()
					}
				}
			})
		}
		select {
		case <-next:
		case <-ctx.Done():
			return nil, errors.Join(append(errs, fmt.Errorf("no answer from %v: %w", peer.Addresses, ctx.Err()))...)
		case a := <-attempts:
			if a.err == nil {
				l, err := e.awaitGreeting(ctx, a.carrier, peer.ID)
				if a.err = err; err == nil {
					return l, nil
				}
			}
			errs = append(errs, a.err)
		}
	}
	return nil, errors.Join(errs...)
}
