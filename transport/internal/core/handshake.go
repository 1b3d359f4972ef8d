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
	"github.com/muster/muster/transport"
)

// protocol is agreed by ALPN. A change to the frames needs a new version.
const protocol = "muster-data/1"

// The handshake goes in lock-step, so that neither end's TLS layer can have
// read past its last message when the link leaves TLS:
//
//	dialler                          listener
//	mutual TLS, then Hello    ─────►
//	                          ◄───── Hello
//	one byte, on the link     ─────►
//
// The listener writes no frame before that byte.

func (e *endpoint) handshakeTimeout() time.Duration { return max(e.timeout, defaultTimeout) }

func (e *endpoint) Dial(ctx context.Context, peer transport.Address, service string) (transport.Link, error) {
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

func (e *endpoint) dial(ctx context.Context, peer transport.Address, service string) (l *link, err error) {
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
	conn, err := dialler.DialContext(connecting, "tcp", peer.HostPort)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", transport.ErrPeerLost, err)
	}
	disarm := context.AfterFunc(ctx, func() { conn.Close() })
	defer func() {
		if err != nil {
			disarm()
			conn.Close()
		}
	}()

	secure := tls.Client(conn, e.keys.ClientTLS(protocol))
	if err := secure.Handshake(); auth.IsWrongSecret(err) {
		return nil, fmt.Errorf("%w: give both endpoints the same key, or both clusters the same token", transport.ErrWrongKey)
	} else if err != nil {
		return nil, fmt.Errorf("%w: it does not answer as an endpoint that speaks %s: %w", transport.ErrPeerLost, protocol, err)
	}
	mine := e.hello(service)
	mine.PeerGeneration = peer.Generation
	if err := writeHello(secure, mine); err != nil {
		return nil, lost(err)
	}
	theirs, err := readHello(secure)
	switch {
	case err != nil:
		return nil, lost(err)
	case peer.Generation != 0 && peer.Generation != theirs.Generation:
		return nil, fmt.Errorf("%w: it has restarted, and %s listens there now; get its new address",
			transport.ErrStale, addressOf(theirs))
	case theirs.Service == "":
		return nil, fmt.Errorf("%w: it does not serve %q", transport.ErrNoService, service)
	}
	stream := e.streamFor(secure, theirs)
	if _, err := stream.Write([]byte{0}); err != nil {
		return nil, lost(err)
	}
	if !disarm() {
		return nil, ctx.Err()
	}
	return e.startLink(conn, stream, theirs)
}

// answer is the listener's half. The caller closes conn after an error.
func (e *endpoint) answer(ctx context.Context, conn net.Conn) (*link, func(transport.Link), error) {
	disarm := context.AfterFunc(ctx, func() { conn.Close() })
	defer disarm()

	secure := tls.Server(conn, e.keys.ServerTLS(protocol))
	theirs, err := readHello(secure)
	if err != nil {
		return nil, nil, err
	}
	e.mu.Lock()
	handle := e.services[theirs.Service]
	e.mu.Unlock()
	if handle == nil || theirs.PeerGeneration != 0 && theirs.PeerGeneration != e.generation {
		refusal := fmt.Errorf("%s wants service %q of generation %d", addressOf(theirs), theirs.Service, theirs.PeerGeneration)
		return nil, nil, errors.Join(refusal, writeHello(secure, e.hello("")))
	}
	if err := writeHello(secure, e.hello(theirs.Service)); err != nil {
		return nil, nil, err
	}
	stream := e.streamFor(secure, theirs)
	if _, err := io.ReadFull(stream, make([]byte, 1)); err != nil {
		return nil, nil, err
	}
	if !disarm() {
		return nil, nil, ctx.Err()
	}
	l, err := e.startLink(conn, stream, theirs)
	return l, handle, err
}

func (e *endpoint) streamFor(secure *tls.Conn, theirs *datapb.Hello) net.Conn {
	if e.encrypt || theirs.Encrypt {
		return secure
	}
	return secure.NetConn()
}

func (e *endpoint) hello(service string) *datapb.Hello {
	address := e.Address()
	return &datapb.Hello{
		HostPort:     address.HostPort,
		Name:         address.Name,
		Generation:   address.Generation,
		Service:      service,
		Encrypt:      e.encrypt,
		TimeoutNanos: int64(e.timeout),
	}
}

func addressOf(hello *datapb.Hello) transport.Address {
	return transport.Address{HostPort: hello.HostPort, Name: hello.Name, Generation: hello.Generation}
}

func writeHello(w io.Writer, hello *datapb.Hello) error {
	message, err := proto.MarshalOptions{}.MarshalAppend(make([]byte, 2), hello)
	if err != nil {
		return err
	}
	if len(message)-2 > math.MaxUint16 {
		return errors.New("the names of the endpoint and the service exceed 64 KiB")
	}
	binary.LittleEndian.PutUint16(message, uint16(len(message)-2))
	_, err = w.Write(message)
	return err
}

func readHello(r io.Reader) (*datapb.Hello, error) {
	var size uint16
	if err := binary.Read(r, binary.LittleEndian, &size); err != nil {
		return nil, err
	}
	message := make([]byte, size)
	if _, err := io.ReadFull(r, message); err != nil {
		return nil, err
	}
	hello := new(datapb.Hello)
	return hello, proto.Unmarshal(message, hello)
}
