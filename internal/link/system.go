// Package link joins the protoactor systems of different processes.
//
// A Link is one connection. The PIDs that it gives out carry an address of its
// own, so they never reach a restarted peer, and they die with the link: its
// calls fail, and actors that watch across it get Terminated. Nothing redials
// by itself. Messages are protobuf, and arrive in the order of sending.
//
// protoactor's remote package is not used, because an unknown message crashes
// its receiver, its batches and queues are not bounded in bytes, and its queued
// messages reach a restarted peer.
package link

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"

	"github.com/muster/muster/internal/observe/logging"
	"github.com/muster/muster/internal/release"
)

// System is a process's actor system, with its links to others.
type System struct {
	*actor.ActorSystem
	timeout time.Duration
	stamp   release.Stamp
	running sync.WaitGroup

	mu     sync.RWMutex
	links  map[string]*Link
	serial uint64
	closed bool
}

// NewSystem returns a system whose links break after timeout of silence.
func NewSystem(log *zap.Logger, timeout time.Duration) *System {
	core := logging.AtLeast(log, zap.WarnLevel).Core()
	s := &System{timeout: timeout, stamp: release.Own, links: map[string]*Link{}}
	s.ActorSystem = newActorSystem(actor.Configure(
		actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
			return slog.New(zapslog.NewHandler(core, zapslog.WithName("protoactor")))
		}),
		// The throttle's goroutine cannot be stopped, so keep its life short.
		actor.WithDeadLetterThrottleInterval(time.Millisecond),
	))
	s.ProcessRegistry.RegisterAddressResolver(func(pid *actor.PID) (actor.Process, bool) {
		if l := s.Of(pid); l != nil {
			return remote{l}, true
		}
		return severed{s}, true
	})
	return s
}

// Open starts a link over an authenticated connection, and takes it over.
// Both ends call it. It does not wait for the peer.
func (s *System) Open(conn net.Conn) *Link {
	s.mu.Lock()
	s.serial++
	l := newLink(s, conn, "link-"+strconv.FormatUint(s.serial, 10))
	closed := s.closed
	if !closed {
		s.links[l.address] = l
		s.running.Go(l.run)
	}
	s.mu.Unlock()
	if closed {
		l.Close()
	}
	return l
}

// Serve opens a link for each connection until listener is closed, which must come before Close.
func (s *System) Serve(listener net.Listener) {
	s.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.Open(conn)
		}
	})
}

// Of returns the link that pid is behind, or nil if pid is local or its link has broken.
func (s *System) Of(pid *actor.PID) *Link {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.links[pid.GetAddress()]
}

// StopActor stops a local actor and its children, and waits until they have stopped.
func (s *System) StopActor(pid *actor.PID) {
	stopped := make(chan struct{})
	s.Root.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
		switch ctx.Message().(type) {
		case *actor.Started:
			// An actor that is already stopping answers a watch at once, so the watch goes first.
			ctx.Watch(pid)
			ctx.Stop(pid)
		case *actor.Terminated:
			ctx.Stop(ctx.Self())
		case *actor.Stopped:
			close(stopped)
		}
	}))
	<-stopped
}

// Flush waits until all that was sent so far has been written, on every link that holds.
func (s *System) Flush(ctx context.Context) {
	s.mu.RLock()
	links := slices.Collect(maps.Values(s.links))
	s.mu.RUnlock()
	for _, l := range links {
		_ = l.out.drain(ctx, l.ctx) // A broken link has nothing more to write.
	}
}

// Close breaks every link and waits for their goroutines. It stops no actor.
func (s *System) Close() {
	s.mu.Lock()
	s.closed = true
	links := s.links
	s.links = map[string]*Link{}
	s.mu.Unlock()
	for _, l := range links {
		l.Close()
	}
	s.running.Wait()
}

func (s *System) forget(l *Link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.links, l.address)
}

// signal delivers a system message, for which protoactor exports no shorter way.
func (s *System) signal(to *actor.PID, message any) {
	process, _ := s.ProcessRegistry.Get(to)
	process.SendSystemMessage(to, message)
}
