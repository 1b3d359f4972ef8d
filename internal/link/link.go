package link

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/release"
)

const (
	// MaxMessage is the limit on a user's message.
	MaxMessage = 64 << 20
	// maxFrame leaves room for what is wrapped around one.
	maxFrame = MaxMessage + 1<<20
	// keepalives is how many are sent in one time-out.
	keepalives = 20
)

var (
	// ErrBroken is wrapped by the error of everything that a link's end cuts short.
	ErrBroken = errors.New("link broken")
	errClosed = errors.New("closed by this process")
)

// Link is a connection to another system. It is safe for concurrent use.
type Link struct {
	system  *System
	conn    net.Conn
	address string
	out     *outbox
	ctx     context.Context
	cancel  context.CancelCauseFunc
	opened  time.Time
	heard   atomic.Int64 // Since opened, so that it follows the monotonic clock.
	agreed  atomic.Int64

	mu       sync.Mutex
	calls    map[uint32]*Call
	lastCall uint32
	watching map[watch]struct{} // Local actors that watch the peer's.
	watched  map[watch]struct{} // The peer's actors that watch local ones.
}

// watch is a pair of actor ids.
type watch struct{ watcher, target string }

func newLink(s *System, conn net.Conn, address string) *Link {
	l := &Link{
		system: s, conn: conn, address: address, out: newOutbox(), opened: time.Now(),
		calls: map[uint32]*Call{}, watching: map[watch]struct{}{}, watched: map[watch]struct{}{},
	}
	l.ctx, l.cancel = context.WithCancelCause(context.Background())
	l.out.putNow(&pb.Frame{Kind: pb.Frame_HELLO, Release: string(s.stamp)})
	return l
}

// PID names one of the peer's actors.
func (l *Link) PID(id string) *actor.PID { return actor.NewPID(l.address, id) }

// Context ends when the link breaks, with the reason as its cause.
func (l *Link) Context() context.Context { return l.ctx }

// Silence is the time since the peer was last heard.
func (l *Link) Silence() time.Duration { return time.Since(l.opened) - time.Duration(l.heard.Load()) }

// Agreed is the version that both ends speak. It is 0 until the peer has been heard, and so is known
// to whoever has a message or a reply. A relayed link's may differ from that of either connection.
func (l *Link) Agreed() int { return int(l.agreed.Load()) }

// Close breaks the link. What is still queued is dropped.
func (l *Link) Close() { l.fail(errClosed) }

func (l *Link) fail(cause error) {
	switch {
	case errors.Is(cause, os.ErrDeadlineExceeded):
		cause = fmt.Errorf("the peer was silent for %v", l.system.timeout)
	case errors.Is(cause, io.EOF), errors.Is(cause, io.ErrUnexpectedEOF), errors.Is(cause, io.ErrClosedPipe),
		errors.Is(cause, syscall.ECONNRESET), errors.Is(cause, syscall.EPIPE):
		cause = errors.New("closed by the peer")
	}
	l.cancel(fmt.Errorf("%w: %w", ErrBroken, cause))
	l.conn.Close()
}

// run serves the link until it breaks, and then tells all who depend on it.
// Doing that after the last delivery keeps Terminated behind the peer's messages.
func (l *Link) run() {
	var writer sync.WaitGroup
	writer.Go(func() {
		// A peer that has hung up may have left its last replies, so that end is left to the reader.
		if err := l.out.pump(l.ctx, l.conn, l.system.timeout); !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.ECONNRESET) {
			l.fail(err)
		}
	})
	l.fail(l.read())
	writer.Wait()
	l.system.forget(l)

	l.mu.Lock()
	calls, watching, watched := l.calls, l.watching, l.watched
	l.calls, l.watching, l.watched = nil, nil, nil
	l.mu.Unlock()
	for _, call := range calls {
		call.done(nil, context.Cause(l.ctx))
	}
	for w := range watching {
		l.terminated(w, actor.TerminatedReason_AddressTerminated)
	}
	for w := range watched {
		l.system.signal(l.system.NewLocalPID(w.target), &actor.Unwatch{Watcher: l.PID(w.watcher)})
	}
}

// read never waits for an actor, so a busy one cannot hold up replies or keepalives.
func (l *Link) read() error {
	in := bufio.NewReader(listening{l}) // TLS has a larger buffer beneath, and a head has a link to each node.
	for first := true; ; first = false {
		frame := &pb.Frame{}
		if err := (protodelim.UnmarshalOptions{MaxSize: maxFrame}).UnmarshalFrom(in, frame); err != nil {
			return err
		}
		if !first {
			l.deliver(frame)
		} else if err := l.greet(frame); err != nil {
			return err
		}
	}
}

// greet takes the peer's first frame.
func (l *Link) greet(hello *pb.Frame) error {
	if hello.Kind != pb.Frame_HELLO || hello.Release == "" {
		return errors.New("the peer did not say hello")
	}
	version, err := release.Agree(l.system.stamp, release.Stamp(hello.Release))
	if l.agreed.Store(int64(version)); err != nil {
		_ = l.out.drain(l.ctx, l.ctx) // The peer needs this end's hello to know why.
	}
	return err
}

// listening reads from a link's connection, and times the peer's silences.
type listening struct{ *Link }

func (l listening) Read(buffer []byte) (int, error) {
	if err := l.conn.SetReadDeadline(time.Now().Add(l.system.timeout)); err != nil {
		return 0, err
	}
	n, err := l.conn.Read(buffer)
	if n > 0 {
		l.heard.Store(int64(time.Since(l.opened)))
	}
	return n, err
}
