package core

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/netip"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/internal/release"
	"github.com/muster/muster/transport"
)

// protocol is the ALPN name. Its version comes from the certificates, and covers the frames, the back
// ends' messages, and the notices of the services on the link.
const protocol = "muster/data"

// The handshake goes in lock-step, so that neither end's TLS layer can have
// read past its last message when the link leaves TLS:
//
//	dialler                          listener
//	mutual TLS, then Hello    ─────►
//	                          ◄───── Hello
//	Proposal                  ─────►              as often as it takes
//	                          ◄───── Proposal     to choose a back end
//	one byte, on the link     ─────►
//
// The listener writes no frame before that byte.

func (e *endpoint) handshakeTimeout() time.Duration { return max(e.timeout, defaultTimeout) }

func (e *endpoint) Dial(ctx context.Context, peer transport.Address, service string) (transport.Link, error) {
	if !e.enter() {
		return nil, &transport.PeerError{Peer: peer, Err: fmt.Errorf("link: %w", errEndpointClosed)}
	}
	defer e.running.Done()
	bounded, cancel := context.WithTimeout(ctx, e.handshakeTimeout())
	defer cancel()
	defer context.AfterFunc(e.life, cancel)()

	l, err := e.dial(bounded, peer, service)
	switch {
	case err == nil:
		return l, nil
	case e.life.Err() != nil:
		err = errEndpointClosed
	case ctx.Err() != nil:
		err = ctx.Err()
	case bounded.Err() != nil:
		err = fmt.Errorf("%w: no answer within %s", transport.ErrPeerLost, e.handshakeTimeout())
	}
	return nil, &transport.PeerError{Peer: peer, Err: fmt.Errorf("link: %w", err)}
}

func (e *endpoint) connect(ctx context.Context, peer transport.Address) (net.Conn, error) {
	if peer.HostPort == "" && peer.Generation == e.generation {
		return e.connectToSelf()
	}
	if _, _, err := net.SplitHostPort(peer.HostPort); err != nil {
		return nil, fmt.Errorf("bad address %q: want host:port, or [host]:port for IPv6", peer.HostPort)
	}
	var dialler net.Dialer
	if peer.Via != "" {
		via, err := netip.ParseAddr(peer.Via)
		if err != nil {
			return nil, fmt.Errorf("bad local address %q: want an IP address, with no port", peer.Via)
		}
		dialler.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(via, 0))
	}
	// Hiding the deadline from the dialler lets ctx end first, which Dial relies on to name the cause.
	connecting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	dial := e.dialPeer
	if dial == nil {
		dial = func(ctx context.Context, to string) (net.Conn, error) { return dialler.DialContext(ctx, "tcp", to) }
	}
	conn, err := dial(connecting, peer.HostPort)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", transport.ErrPeerLost, err)
	}
	return conn, nil
}

func (e *endpoint) dial(ctx context.Context, peer transport.Address, service string) (_ *link, err error) {
	conn, err := e.connect(ctx, peer)
	if err != nil {
		return nil, err
	}
	disarm := context.AfterFunc(ctx, func() { conn.Close() })
	defer func() {
		if err != nil {
			disarm()
			conn.Close()
		}
	}()

	secure := tls.Client(conn, e.keys.ClientTLS(protocol))
	version, err := e.keys.Handshake(context.WithoutCancel(ctx), secure)
	switch {
	case auth.IsWrongSecret(err):
		return nil, fmt.Errorf("%w: give both endpoints the same key, or both clusters the same token", transport.ErrWrongKey)
	case errors.Is(err, release.ErrIncompatible):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%w: it does not answer as an endpoint: %w", transport.ErrPeerLost, err)
	}
	mine := e.hello(service)
	mine.PeerGeneration = peer.Generation
	if err := writeMessage(secure, mine); err != nil {
		return nil, lost(err)
	}
	theirs := new(datapb.Hello)
	switch err := readMessage(secure, theirs); {
	case err != nil:
		return nil, lost(err)
	case peer.Generation != 0 && peer.Generation != theirs.Generation:
		return nil, fmt.Errorf("%w: it has restarted, and %s listens there now; get its new address",
			transport.ErrStale, addressOf(theirs))
	case theirs.Service == "":
		return nil, fmt.Errorf("%w: it does not serve %q", transport.ErrNoService, service)
	}
	return e.establish(ctx, secure, version, mine, theirs, true, disarm)
}

// answer is the listener's half. The caller closes conn after an error.
func (e *endpoint) answer(ctx context.Context, conn net.Conn) (*link, func(transport.Link), error) {
	disarm := context.AfterFunc(ctx, func() { conn.Close() })
	defer disarm()

	secure := tls.Server(conn, e.keys.ServerTLS(protocol))
	version, err := e.keys.Handshake(context.WithoutCancel(ctx), secure)
	if err != nil {
		return nil, nil, err
	}
	theirs := new(datapb.Hello)
	if err := readMessage(secure, theirs); err != nil {
		return nil, nil, err
	}
	e.mu.Lock()
	handle := e.services[theirs.Service]
	e.mu.Unlock()
	if handle == nil || theirs.PeerGeneration != 0 && theirs.PeerGeneration != e.generation {
		refusal := fmt.Errorf("%s wants service %q of generation %d", addressOf(theirs), theirs.Service, theirs.PeerGeneration)
		return nil, nil, errors.Join(refusal, writeMessage(secure, e.hello("")))
	}
	mine := e.hello(theirs.Service)
	if err := writeMessage(secure, mine); err != nil {
		return nil, nil, err
	}
	l, err := e.establish(ctx, secure, version, mine, theirs, false, disarm)
	return l, handle, err
}

// establish is the rest of the handshake, at either end. Disarm keeps ctx from closing the connection.
func (e *endpoint) establish(
	ctx context.Context, secure *tls.Conn, version int, mine, theirs *datapb.Hello, dialled bool, disarm func() bool,
) (_ *link, err error) {
	stream := secure.NetConn()
	l := e.newLink(stream, theirs, dialled)
	l.version = version
	defer func() {
		if err != nil {
			l.abandon(err)
		}
	}()
	if err := l.negotiate(ctx, secure, mine, theirs); err != nil {
		return nil, err
	}
	l.counters = l.newCounters(mine.Service)
	if l.encrypted {
		stream = secure
	}
	if dialled {
		_, err = stream.Write([]byte{0})
	} else {
		_, err = io.ReadFull(stream, make([]byte, 1))
	}
	if err != nil {
		return nil, lost(err)
	}
	if !disarm() {
		return nil, ctx.Err()
	}
	return l, l.start(stream)
}

func (e *endpoint) hello(service string) *datapb.Hello {
	address, absent := e.Address(), map[string]string{}
	for name, why := range e.choice.Absent {
		absent[name] = textOf(why)
	}
	return &datapb.Hello{
		HostPort:     address.HostPort,
		Name:         address.Name,
		Generation:   address.Generation,
		Service:      service,
		Encrypt:      e.encrypt,
		TimeoutNanos: int64(e.timeout),
		Backends:     e.Backends(),
		Absent:       absent,
	}
}

func addressOf(hello *datapb.Hello) transport.Address {
	return transport.Address{HostPort: hello.HostPort, Name: hello.Name, Generation: hello.Generation}
}

func writeMessage(w io.Writer, message proto.Message) error {
	encoded, err := proto.MarshalOptions{}.MarshalAppend(make([]byte, 2), message)
	if err != nil {
		return err
	}
	if len(encoded)-2 > math.MaxUint16 {
		return errors.New("a message of the handshake exceeds 64 KiB; are the names of the endpoint and the service so long?")
	}
	binary.LittleEndian.PutUint16(encoded, uint16(len(encoded)-2))
	_, err = w.Write(encoded)
	return err
}

func readMessage(r io.Reader, message proto.Message) error {
	var size uint16
	if err := binary.Read(r, binary.LittleEndian, &size); err != nil {
		return err
	}
	encoded := make([]byte, size)
	if _, err := io.ReadFull(r, encoded); err != nil {
		return err
	}
	return proto.Unmarshal(encoded, message)
}
