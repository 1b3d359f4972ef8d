package kvcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/muster/muster/transport"
)

// A Peer names another engine, or this one. It is plain data, to be passed in messages.
type Peer struct {
	// ID is the peer's [Config.ID]. An engine that answers with another is refused.
	ID string
	// Addresses are tried in order, with the next started before a slow one has failed.
	// None is needed for a peer that is linked, whichever end dialled, for one
	// that was given to [Engine.Link], or for one that [Config.Resolve] finds.
	Addresses []transport.Address
}

// A LinkStatus is how things stand with one peer.
type LinkStatus struct {
	ID string
	// Err says why the peer could not be linked or unlinked.
	Err error
	// Address, Backend and Notes are those of the [transport.Link], if there is one.
	Address transport.Address
	Backend string
	Notes   []string
}

func (l *link) status() LinkStatus {
	return LinkStatus{ID: l.peer, Address: l.Peer(), Backend: l.Backend(), Notes: l.Notes()}
}

// Link links the engine to all the peers at once, unless it is linked already.
// It returns a status for each, in order, and their errors joined. Those that
// succeed stay linked, whatever becomes of the others and of the context.
//
// Transfers link by themselves. Calling Link first takes the handshake off the
// first request, and lets requests at both ends name the other by its id alone.
func (e *Engine) Link(ctx context.Context, peers ...Peer) ([]LinkStatus, error) {
	links, errs := e.linkAll(ctx, peers)
	statuses := make([]LinkStatus, len(peers))
	for i, peer := range peers {
		if statuses[i] = (LinkStatus{ID: peer.ID, Err: errs[i]}); errs[i] == nil {
			statuses[i] = links[i].status()
			e.remember(peer)
		}
	}
	return statuses, cmp.Or(errors.Join(errs...), e.check())
}

// remember leaves out generations: an ID alone names a peer through its restarts.
func (e *Engine) remember(peer Peer) {
	addresses := slices.Clone(peer.Addresses)
	for i := range addresses {
		addresses[i].Generation = 0
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(addresses) > 0 {
		e.known[peer.ID] = addresses
	}
}

func (e *Engine) linkAll(ctx context.Context, peers []Peer) ([]*link, []error) {
	links, errs := make([]*link, len(peers)), make([]error, len(peers))
	var dials sync.WaitGroup
	for i, peer := range peers {
		e.mu.Lock()
		if l := e.findLink(peer); l != nil && !l.inDoubt() {
			links[i] = l
		}
		e.mu.Unlock()
		if links[i] == nil {
			dials.Go(func() { links[i], errs[i] = e.linkTo(ctx, peer) })
		}
	}
	dials.Wait()
	return links, errs
}

// Unlink ends the links with the peers that have these ids, whichever end
// dialled, and forgets their addresses. Transfers with them fail. It needs nothing
// of a peer, and succeeds for one that is not linked. It returns a status for each,
// in order, and their errors joined. The context bounds only the wait for the
// links' resources to be freed.
func (e *Engine) Unlink(ctx context.Context, ids ...string) ([]LinkStatus, error) {
	e.mu.Lock()
	unusable, ending := e.usable(), make([][]*link, len(ids))
	for i, id := range ids {
		delete(e.known, id)
		ending[i] = e.dropLinks(id, fmt.Errorf("%w: %s has unlinked %s", ErrNotLinked, e.id, id))
	}
	e.mu.Unlock()
	statuses, errs := make([]LinkStatus, len(ids)), make([]error, len(ids))
	for i, id := range ids {
		if err := cmp.Or(unusable, checkName("a peer's ID", id), awaitClosed(ctx, ending[i])); err != nil {
			errs[i] = fmt.Errorf("unlink %.253s: %w", id, err)
		}
		statuses[i] = LinkStatus{ID: id, Err: errs[i]}
	}
	return statuses, cmp.Or(errors.Join(errs...), unusable)
}

func awaitClosed(ctx context.Context, links []*link) error {
	for _, l := range links {
		select {
		case <-l.closed:
		case <-ctx.Done():
			return fmt.Errorf("the link has ended, but is still closing: %w", ctx.Err())
		}
	}
	return nil
}

// Linked reports whether the engine has a link with the peer that has an id, whichever end dialled.
func (e *Engine) Linked(id string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.findLink(Peer{ID: id}) != nil
}

// Links returns the status of every linked peer, in the order of their ids.
func (e *Engine) Links() (statuses []LinkStatus) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(e.links)) {
		if l := e.findLink(Peer{ID: id}); l != nil {
			statuses = append(statuses, l.status())
		}
	}
	return statuses
}

// The methods below need the engine's mutex.

// findLink passes over a link to another generation than the addresses name:
// the peer has restarted, and the link has yet to notice.
func (e *Engine) findLink(peer Peer) *link {
	for _, l := range slices.Backward(e.links[peer.ID]) {
		reaches := func(a transport.Address) bool { return a.Generation == 0 || a.Generation == l.Peer().Generation }
		if l.Err() == nil && (len(peer.Addresses) == 0 || slices.ContainsFunc(peer.Addresses, reaches)) {
			return l
		}
	}
	return nil
}

func (e *Engine) dropLinks(id string, cause error) []*link {
	links := slices.Clone(e.links[id])
	for _, l := range links {
		l.drop(cause)
	}
	return links
}
