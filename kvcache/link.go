package kvcache

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

const (
	// maxOwed bounds the bytes of answers that wait to be sent to one peer, each
	// counted with noticeOverhead. A peer that asks for more than it takes is cut off.
	maxOwed        = 64 << 20
	noticeOverhead = 64
)

// The end that starts a leg gives it its number, of one of two kinds, so that the two ends' never clash.
const (
	pushed = 0
	pulled = 1
)

// A link joins the engine to a peer's, and has the legs that end with it. It has
// its own goroutines and queue, so a slow peer holds up no other.
type link struct {
	transport.Link
	engine     *Engine
	peer       string
	generation uint64          // Of the peer's engine.
	life       context.Context // Its cause is why the link was dropped.
	end        context.CancelCauseFunc
	posted     chan struct{}
	closed     chan struct{}

	// Guarded by the engine's mutex.
	outbox       [][]byte
	queued, owed int // Bytes in the outbox: all, and those that the peer's notices caused.
	load         int // See maxLoad.
	// losses counts the other links to the peer that have ended, and confirmed those that this one is known to have outlived.
	losses, confirmed int
	outbound          map[uint64]*outbound
	inbound           map[uint64]*inbound
	early             map[uint64]*early
	finds             map[uint64]chan<- *datapb.CacheFound
}

func newLink(e *Engine, carrier transport.Link, theirs *datapb.CacheHello) *link {
	l := &link{
		Link: carrier, engine: e, peer: theirs.Id, generation: theirs.Generation,
		posted: make(chan struct{}, 1), closed: make(chan struct{}),
		outbound: map[uint64]*outbound{}, inbound: map[uint64]*inbound{}, early: map[uint64]*early{},
		finds: map[uint64]chan<- *datapb.CacheFound{},
	}
	l.life, l.end = context.WithCancelCause(context.Background())
	e.running.Go(func() {
		defer close(l.closed)
		defer carrier.Close()
		l.fail(l.receiveLoop())
	})
	e.running.Go(func() {
		// If the link has ended, the notices that came before its end must be handled first.
		if err := l.sendLoop(); err != nil && carrier.Err() == nil {
			l.fail(err)
		}
	})
	return l
}

// address is the peer's, under a name that has its id in it.
func (l *link) address() transport.Address {
	address := l.Peer()
	if address.Name == "" || address.Name == l.peer {
		address.Name = l.peer
	} else {
		address.Name = l.peer + " in " + address.Name
	}
	return address
}

func (l *link) name() string { return l.address().String() }

func (l *link) blame(err error) error {
	if blamed, ok := err.(*transport.PeerError); ok { //nolint:errorlint // Only the link's own name is replaced.
		err = blamed.Err
	}
	return &transport.PeerError{Peer: l.address(), Err: err}
}

func (l *link) sendLoop() error {
	var queue [][]byte
	for {
		select {
		case <-l.posted:
		case <-l.life.Done():
			return nil
		}
		l.engine.mu.Lock()
		queue, l.outbox, l.queued, l.owed = l.outbox, queue[:0], 0, 0
		l.engine.mu.Unlock()
		for _, notice := range queue {
			if err := l.Send(l.life, notice, transport.After{}); err != nil {
				return err
			}
		}
		clear(queue)
	}
}

func (l *link) receiveLoop() error {
	for {
		encoded, err := l.Receive(l.life)
		if err != nil {
			return err
		}
		notice := &datapb.CacheNotice{}
		if err := proto.Unmarshal(encoded, notice); err != nil {
			return fmt.Errorf("%w: it sent a malformed notice: %w", transport.ErrPeerLost, err)
		}
		if err := l.take(notice, len(encoded)); err != nil {
			return err
		}
	}
}

func (l *link) take(notice *datapb.CacheNotice, size int) error {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	if err := l.life.Err(); err != nil {
		return err
	}
	before := l.queued
	if err := l.dispatch(notice, size); err != nil {
		return fmt.Errorf("%w: %w", transport.ErrPeerLost, err)
	}
	if l.owed += l.queued - before; l.owed > maxOwed {
		return fmt.Errorf("%w: it goes on asking, and has left %d MiB of answers untaken", transport.ErrPeerLost, maxOwed>>20)
	}
	return nil
}

func (l *link) fail(cause error) {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	l.drop(l.blame(cause))
}

// confirm has the peer answer on a link that is in doubt.
func (l *link) confirm(ctx context.Context) error {
	l.engine.mu.Lock()
	doubt, losses := l.inDoubt(), l.losses
	l.engine.mu.Unlock()
	if !doubt {
		return nil
	}
	if _, err := l.ask(ctx, ""); err != nil {
		return err
	}
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	l.confirmed = max(l.confirmed, losses)
	return nil
}

// The functions below need the engine's mutex.

// inDoubt reports whether another link to the peer has ended. Each link notices a silence or a
// close in its own time, so a request that began on this one could fail of a cause that is over.
func (l *link) inDoubt() bool {
	return l.confirmed < l.losses || slices.ContainsFunc(l.engine.links[l.peer], func(other *link) bool { return other != l && other.Err() != nil })
}

func (e *Engine) nextLeg(kind uint64) uint64 {
	e.lastLeg += 2
	return e.lastLeg + kind
}

// post queues a notice without blocking.
func (l *link) post(notice *datapb.CacheNotice) { l.enqueue(mustMarshal(notice)) }

func mustMarshal(message proto.Message) []byte {
	encoded, err := proto.Marshal(message)
	if err != nil {
		panic(err) // Only text that is not UTF-8 fails, and all of it has been checked.
	}
	return encoded
}

func (l *link) enqueue(notice []byte) {
	if l.life.Err() != nil {
		return
	}
	l.outbox = append(l.outbox, notice)
	l.queued += len(notice) + noticeOverhead
	select {
	case l.posted <- struct{}{}:
	default:
	}
}

// dispatch ignores notices about legs that have ended here: they crossed the abort.
func (l *link) dispatch(notice *datapb.CacheNotice, size int) error {
	number := notice.Leg
	switch step := notice.Step.(type) {
	case *datapb.CacheNotice_Begin, *datapb.CacheNotice_Ask:
		if notice.GetAsk() != nil || number%2 == pushed {
			return l.open(notice, size)
		}
		l.toDestination(notice)
	case *datapb.CacheNotice_Layers, *datapb.CacheNotice_Held, *datapb.CacheNotice_SourceAbort:
		l.toDestination(notice)
	case *datapb.CacheNotice_Accepted, *datapb.CacheNotice_Arrived, *datapb.CacheNotice_Finished, *datapb.CacheNotice_DestinationAbort:
		if out := l.outbound[number]; out != nil {
			out.handle(notice)
		} else if number%2 == pulled && notice.GetDestinationAbort() != nil {
			l.forgetEarly(number)
		}
	case *datapb.CacheNotice_Find:
		l.answerFind(number, step.Find)
	case *datapb.CacheNotice_Found:
		if answer := l.finds[number]; answer != nil {
			answer <- step.Found
			delete(l.finds, number)
		}
	}
	return nil
}

func (l *link) toDestination(notice *datapb.CacheNotice) {
	if in := l.inbound[notice.Leg]; in != nil {
		in.handle(notice)
	} else if notice.Leg%2 == pushed && notice.GetSourceAbort() != nil {
		l.forgetEarly(notice.Leg)
	}
}

// drop ends the link and all that depends on it. The first cause stands.
func (l *link) drop(cause error) {
	if l.life.Err() != nil {
		return
	}
	l.end(cause)
	e := l.engine
	if e.links[l.peer] = slices.DeleteFunc(e.links[l.peer], func(other *link) bool { return other == l }); len(e.links[l.peer]) == 0 {
		delete(e.links, l.peer)
	}
	for _, other := range e.links[l.peer] {
		other.losses++
	}
	for _, c := range e.caches {
		for _, t := range c.transfers {
			t.lose(l, cause)
		}
	}
}
