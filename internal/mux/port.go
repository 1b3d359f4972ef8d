// Package mux puts all of a process's protocols on one port. Every connection
// is mutual TLS under the cluster token, and ALPN says what it carries. The
// certificates say which version of that the two ends speak.
package mux

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/auth"
)

// The protocols, as ALPN names them.
const (
	Gossip = "muster/gossip"
	Raft   = "muster/raft"
	RPC    = "muster/rpc"
	Link   = "muster/link"
	// Relay is a link to the leader, by way of another head.
	Relay = "muster/relay"
)

const handshakeTimeout = 5 * time.Second

// Port accepts connections and sorts them by protocol.
type Port struct {
	socket    net.Listener
	keys      *auth.Keys
	tls       *tls.Config
	lobby     *lobby
	log       *zap.Logger
	listeners map[string]*listener
	stop      context.CancelFunc
	running   sync.WaitGroup
}

// Serve takes over socket, and admits the given protocols on it.
func Serve(socket net.Listener, keys *auth.Keys, log *zap.Logger, protocols ...string) *Port {
	ctx, stop := context.WithCancel(context.Background())
	p := &Port{socket: socket, keys: keys, tls: keys.ServerTLS(protocols...), lobby: newLobby(), log: log, listeners: map[string]*listener{}, stop: stop}
	p.tls.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		p.lobby.spoke(hello.Conn.(*guest))
		return nil, nil
	}
	for _, protocol := range protocols {
		l := &listener{addr: socket.Addr(), conns: make(chan net.Conn)}
		l.open, l.close = context.WithCancel(ctx)
		p.listeners[protocol] = l
	}
	p.running.Go(func() { p.accept(ctx) })
	return p
}

// Listener yields the authenticated connections of one of the port's protocols.
func (p *Port) Listener(protocol string) net.Listener { return p.listeners[protocol] }

// Close stops accepting. Connections that were handed out stay open.
func (p *Port) Close() {
	p.stop()
	p.socket.Close()
	p.running.Wait()
}

func (p *Port) accept(ctx context.Context) {
	for {
		conn, err := p.socket.Accept()
		if err != nil {
			if ctx.Err() != nil || errors.Is(err, net.ErrClosed) {
				return
			}
			p.log.Warn("cannot accept a connection", zap.Error(err))
			time.Sleep(100 * time.Millisecond) // Usually out of descriptors.
			continue
		}
		g := p.lobby.seat(ctx, conn)
		if g == nil {
			conn.Close()
			return
		}
		p.running.Go(func() {
			defer p.lobby.leave(g)
			p.admit(ctx, tls.Server(g, p.tls))
		})
	}
}

func (p *Port) admit(ctx context.Context, conn *tls.Conn) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	if version, err := p.keys.Handshake(ctx, conn); err != nil {
		p.log.Debug("refused a connection", zap.Stringer("from", conn.RemoteAddr()), zap.Error(err))
	} else if l := p.listeners[conn.ConnectionState().NegotiatedProtocol]; l != nil {
		select {
		case l.conns <- secured{conn, version}:
			return
		case <-l.open.Done():
		case <-ctx.Done():
		}
	}
	conn.NetConn().Close()
}

type listener struct {
	addr  net.Addr
	conns chan net.Conn
	open  context.Context
	close context.CancelFunc
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error   { l.close(); return nil }
func (l *listener) Addr() net.Addr { return l.addr }

// secured closes without TLS's farewell, which blocks for seconds on a hung
// peer. Every protocol here frames its own messages, so truncation shows.
type secured struct {
	*tls.Conn
	version int
}

func (c secured) Close() error { return c.NetConn().Close() }

// Agreed returns the version that the ends of a dialled or accepted connection have agreed on. It is 0 for any other.
func Agreed(conn net.Conn) int {
	if b, ok := conn.(bounded); ok {
		return Agreed(b.Conn)
	}
	s, _ := conn.(secured)
	return s.version
}

// CloseWith returns conn, made to close when ctx ends, for a library that does not close it then.
func CloseWith(ctx context.Context, conn net.Conn) net.Conn {
	return bounded{conn, context.AfterFunc(ctx, func() { conn.Close() })}
}

type bounded struct {
	net.Conn
	release func() bool
}

func (c bounded) Close() error {
	c.release()
	return c.Conn.Close()
}
