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

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/seal"
)

// pingsPerTimeout is how many pings in a row must go missing before a peer is lost.
const pingsPerTimeout = 5

// A link is one connection and three goroutines: inbound reads frames, outbound
// writes them, and watch keeps the peer's silence in view.
type link struct {
	seal.Mark
	endpoint           *endpoint
	conn               net.Conn
	peer               transport.Address
	dialled, encrypted bool
	version            int
	pingEvery          time.Duration
	heard              atomic.Bool
	notes              []string // Guarded by the endpoint's mutex.

	path     Path // Nil over tcp.
	backend  int  // The path's place among the endpoint's back ends.
	loans    loans
	calls    calls
	counters counters

	life    context.Context // Its cause is why the link ended.
	end     context.CancelCauseFunc
	users   sync.WaitGroup // Reads, and what inbound starts: all that uses the path or a slot.
	drained chan struct{}  // Closed when no more notices can arrive.
	stopped chan struct{}  // Closed when the link holds nothing any more.

	// This end's reads: a batch goes from idle to asked, and back when it is answered.
	idle  chan *batch
	asked [requestWindow]atomic.Pointer[batch]
	// The peer's reads: a batch goes from spare to owed, and back when it is answered.
	spare, owed chan *batch
	batches     [2*requestWindow + 1]batch

	unreceived chan struct{} // One token for each notice that the peer has yet to credit.
	notices    chan []byte

	mu       sync.Mutex
	outbox   []byte // Frames for outbound to write, ahead of any data.
	received int64  // Notices not yet credited to the peer.
	posted   chan struct{}
}

// newLink returns a link that must be started or abandoned.
func (e *endpoint) newLink(conn net.Conn, theirs *datapb.Hello, dialled bool) *link {
	l := &link{
		endpoint: e, conn: conn, peer: addressOf(theirs), dialled: dialled, encrypted: e.encrypt || theirs.Encrypt,
		pingEvery: max(minTimeout, min(e.timeout, time.Duration(theirs.TimeoutNanos))) / pingsPerTimeout,
		loans:     loans{borrowed: map[transport.Region]*loan{}, lent: map[transport.Region]struct{}{}},
		calls:     calls{free: make(chan uint8, callWindow)},
		drained:   make(chan struct{}),
		stopped:   make(chan struct{}),
		idle:      make(chan *batch, requestWindow),
		// The peer may ask again before outbound has put back the batch it just answered.
		spare:      make(chan *batch, requestWindow+1),
		owed:       make(chan *batch, requestWindow+1),
		unreceived: make(chan struct{}, noticeWindow),
		notices:    make(chan []byte, noticeWindow),
		posted:     make(chan struct{}, 1),
	}
	l.life, l.end = context.WithCancelCause(context.Background())
	for i := range l.batches {
		if b := &l.batches[i]; i < requestWindow {
			b.tag = uint8(i)
			l.idle <- b
		} else {
			l.spare <- b
		}
	}
	for tag := range uint8(callWindow) {
		l.calls.free <- tag
	}
	return l
}

// start runs the link on a stream, which is its connection or TLS on top of that.
func (l *link) start(stream net.Conn) error {
	e := l.endpoint
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.life.Err() != nil {
		return errEndpointClosed
	}
	e.links[l] = struct{}{}
	e.running.Go(func() {
		in, out := newMovers(stream, &l.heard)
		var loops sync.WaitGroup
		loops.Go(func() { l.fail(lost(newInbound(l, in).run())) })
		loops.Go(func() { l.fail(lost(newOutbound(l, out).run())) })
		l.fail(l.watch())
		l.conn.Close()
		loops.Wait()
		close(l.drained)
		e.log.Debug("link ended", zap.Error(l.Err()))
		l.abandon(l.Err())
	})
	return nil
}

// abandon gives up all that a link holds. Its loops must not be running.
func (l *link) abandon(cause error) {
	l.mu.Lock()
	l.fail(cause) // Under mu, so that none enters from now on.
	l.mu.Unlock()
	l.users.Wait()
	l.repay(l.loans.borrowed)
	if l.path != nil {
		l.path.Close()
	}
	for i := range l.batches {
		l.endpoint.discardSlot(&l.batches[i])
	}
	l.endpoint.mu.Lock()
	delete(l.endpoint.links, l)
	l.endpoint.mu.Unlock()
	close(l.stopped)
}

// enter counts the caller among the users, unless the link has ended.
func (l *link) enter() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.Err() != nil {
		return false
	}
	l.users.Add(1)
	return true
}

// watch pings the peer, and returns why the link must end. It counts ticks
// rather than time, so that a pause of this process is not held against the peer.
func (l *link) watch() error {
	ticker := time.NewTicker(l.pingEvery)
	defer ticker.Stop()
	for silence := time.Duration(0); silence < l.endpoint.timeout; {
		select {
		case <-l.life.Done():
			return context.Cause(l.life)
		case <-l.endpoint.life.Done():
			return errEndpointClosed
		case <-ticker.C:
		}
		if silence += l.pingEvery; l.heard.Swap(false) {
			silence = 0
		}
		l.mu.Lock()
		if len(l.outbox) == 0 {
			l.outbox = appendHeader(l.outbox, header{kind: framePing})
		}
		l.unlockAndFlush()
	}
	return fmt.Errorf("%w: it has been silent for %s", transport.ErrPeerLost, l.endpoint.timeout)
}

// post queues a frame whose number is the length of its body.
func (l *link) post(kind frameKind, tag uint8, body []byte) {
	l.mu.Lock()
	l.outbox = appendFrame(l.outbox, kind, tag, body)
	l.unlockAndFlush()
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
func (l *link) fail(cause error) { l.end(&transport.PeerError{Peer: l.peer, Err: cause}) }

// explain makes the error of an operation name the peer, as the link's own error does already.
func (l *link) explain(operation string, err error) error {
	if _, named := errors.AsType[*transport.PeerError](err); named || err == nil {
		return err
	}
	return &transport.PeerError{Peer: l.peer, Err: fmt.Errorf("%s: %w", operation, err)}
}

func lost(cause error) error {
	if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: it closed the link or died", transport.ErrPeerLost)
	}
	return fmt.Errorf("%w: %w", transport.ErrPeerLost, cause)
}

func (l *link) Backend() string {
	if l.path == nil {
		return TCP
	}
	return l.endpoint.choice.Backends[l.backend].Name()
}

// Agreed is the version that both ends speak. Muster's own services and back ends may ask a link for it.
func (l *link) Agreed() int { return l.version }

func (l *link) Peer() transport.Address { return l.peer }

func (l *link) Done() <-chan struct{} { return l.life.Done() }

func (l *link) Err() error { return context.Cause(l.life) }

func (l *link) Close() error {
	l.fail(fmt.Errorf("the link is %w", transport.ErrClosed))
	<-l.stopped
	return nil
}

// bound returns a context that also ends with the link; see [causeOf].
func (l *link) bound(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	bounded, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(l.life, func() { cancel(l.Err()) })
	return bounded, func(cause error) {
		stop()
		cancel(cause)
	}
}

// causeOf says why a bounded context has ended. A caller matches its own context by Err, not by its cause.
func causeOf(ctx, bounded context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return context.Cause(bounded)
}

// await waits for device work, and says why an operation cannot start.
func (l *link) await(ctx context.Context, after transport.After) error {
	switch {
	case l.Err() != nil:
		return l.Err()
	case ctx.Err() != nil || after.IsZero():
		return ctx.Err()
	}
	work, err := cuda.Mark(after)
	if err != nil {
		return err
	}
	defer work.Close()
	bounded, cancel := l.bound(ctx)
	defer cancel(nil)
	if err = work.Wait(bounded); err != nil && bounded.Err() != nil {
		return fmt.Errorf("wait for the work on GPU %d: %w", after.GPU, causeOf(ctx, bounded))
	}
	return err
}
