package core

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// pingsPerTimeout is how many pings in a row must go missing before a peer is lost.
const pingsPerTimeout = 5

// A link is one connection and three goroutines: inbound reads frames, outbound
// writes them, and watch keeps the peer's silence in view.
type link struct {
	endpoint *endpoint
	peer     transport.Address
	heard    atomic.Bool

	life    context.Context // Its cause is why the link ended.
	end     context.CancelCauseFunc
	stopped chan struct{} // Closed when the goroutines have returned.

	// This end's reads: a batch goes from idle to asked, and back when it is answered.
	idle, asked chan *batch
	// The peer's reads: a batch goes from spare to owed, and back when it is answered.
	spare, owed chan *batch

	unreceived chan struct{} // One token for each notice that the peer has yet to credit.
	notices    chan []byte

	mu       sync.Mutex
	outbox   []byte // Frames for outbound to write, ahead of any data.
	received int    // Notices not yet credited to the peer.
	posted   chan struct{}
}

func (e *endpoint) startLink(conn, stream net.Conn, theirs *datapb.Hello) (*link, error) {
	l := &link{
		endpoint: e,
		peer:     addressOf(theirs),
		stopped:  make(chan struct{}),
		idle:     newBatches(requestWindow),
		asked:    make(chan *batch, requestWindow),
		// The peer may ask again before outbound has put back the batch it just answered.
		spare:      newBatches(requestWindow + 1),
		owed:       make(chan *batch, requestWindow+1),
		unreceived: make(chan struct{}, noticeWindow),
		notices:    make(chan []byte, noticeWindow),
		posted:     make(chan struct{}, 1),
	}
	l.life, l.end = context.WithCancelCause(context.Background())
	in, out := newMovers(stream, &l.heard)
	pingEvery := max(minTimeout, min(e.timeout, time.Duration(theirs.TimeoutNanos))) / pingsPerTimeout

	if !e.spawn(func() {
		defer close(l.stopped)
		var loops sync.WaitGroup
		loops.Go(func() { l.fail(lost(newInbound(l, in).run())) })
		loops.Go(func() { l.fail(lost(newOutbound(l, out).run())) })
		l.fail(l.watch(pingEvery))
		conn.Close()
		loops.Wait()
		e.log.Debug("link ended", zap.Error(l.Err()))
	}) {
		return nil, errEndpointClosed
	}
	return l, nil
}

func newBatches(n int) chan *batch {
	batches := make(chan *batch, n)
	for range n {
		batches <- new(batch)
	}
	return batches
}

// watch pings the peer, and returns why the link must end. It counts ticks
// rather than time, so that a pause of this process is not held against the peer.
func (l *link) watch(every time.Duration) error {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for silence := time.Duration(0); silence < l.endpoint.timeout; {
		select {
		case <-l.life.Done():
			return context.Cause(l.life)
		case <-l.endpoint.life.Done():
			return errEndpointClosed
		case <-ticker.C:
		}
		if silence += every; l.heard.Swap(false) {
			silence = 0
		}
		l.mu.Lock()
		if len(l.outbox) == 0 {
			l.outbox = appendHeader(l.outbox, framePing, 0)
		}
		l.unlockAndFlush()
	}
	return fmt.Errorf("%w: it has been silent for %s", transport.ErrPeerLost, l.endpoint.timeout)
}

// unlockAndFlush releases mu, and has outbound write the outbox.
func (l *link) unlockAndFlush() {
	l.mu.Unlock()
	select {
	case l.posted <- struct{}{}:
	default:
	}
}

// fail ends the link. The first cause stands.
func (l *link) fail(cause error) { l.end(l.blame(cause)) }

func (l *link) blame(err error) error { return &transport.PeerError{Peer: l.peer, Err: err} }

func lost(cause error) error {
	if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: it closed the link or died", transport.ErrPeerLost)
	}
	return fmt.Errorf("%w: %w", transport.ErrPeerLost, cause)
}

func (l *link) Backend() string { return backend }

func (l *link) Notes() []string { return nil }

func (l *link) Peer() transport.Address { return l.peer }

func (l *link) Done() <-chan struct{} { return l.life.Done() }

func (l *link) Err() error { return context.Cause(l.life) }

func (l *link) Close() error {
	l.fail(fmt.Errorf("the link is %w", transport.ErrClosed))
	<-l.stopped
	return nil
}

// ready says why an operation cannot start.
func (l *link) ready(ctx context.Context, operation string, after transport.After) error {
	switch {
	case l.Err() != nil:
		return l.Err()
	case ctx.Err() != nil:
		return l.blame(fmt.Errorf("%s: %w", operation, ctx.Err()))
	case !after.IsZero():
		return l.blame(fmt.Errorf("%s after device work: %w", operation, errDevice))
	}
	return nil
}
