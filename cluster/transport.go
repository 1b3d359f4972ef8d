package cluster

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/mux"
)

// transport is a memberlist.Transport on a member's shared port.
type transport struct {
	listener   net.Listener
	socket     net.PacketConn
	dialer     mux.Dialer
	seal       seal
	advertised netip.AddrPort
	// prepared holds connections that Join has dialled, by address, for DialTimeout to hand over.
	prepared sync.Map

	packets chan *memberlist.Packet
	streams chan net.Conn
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

func newTransport(config contract.GossipConfig, seal seal) *transport {
	t := &transport{
		listener: config.Streams, socket: config.Packets, dialer: config.Dialer, seal: seal,
		packets: make(chan *memberlist.Packet), streams: make(chan net.Conn),
	}
	t.ctx, t.stop = context.WithCancel(context.Background())
	t.running.Go(t.readPackets)
	t.running.Go(t.acceptStreams)
	return t
}

// advertiseOneOf picks, among the addresses of a host name, the one that the socket is bound to.
func (t *transport) advertiseOneOf(addresses []netip.AddrPort) {
	bound := t.socket.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
	t.advertised = addresses[0]
	for _, address := range addresses {
		if address.Addr() == bound || address.Addr().Is4() == bound.Is4() && t.advertised.Addr().Is4() != bound.Is4() {
			t.advertised = address
		}
	}
}

func (t *transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return t.advertised.Addr().AsSlice(), int(t.advertised.Port()), nil
}

// WriteTo treats a packet that cannot be sent as lost, so that memberlist goes
// on to probe over TCP. That is how an IPv4 member checks on an IPv6 one.
func (t *transport) WriteTo(packet []byte, address string) (time.Time, error) {
	to, err := netip.ParseAddrPort(address)
	if err == nil {
		_, _ = t.socket.WriteTo(packet, net.UDPAddrFromAddrPort(to))
	}
	return time.Now(), err
}

func (t *transport) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	if conn, ok := t.prepared.LoadAndDelete(address); ok {
		return t.bound(conn.(net.Conn)), nil
	}
	ctx, cancel := context.WithTimeout(t.ctx, timeout)
	defer cancel()
	conn, err := t.dialer.Dial(ctx, address, mux.Gossip)
	if err != nil {
		return nil, err
	}
	return t.bound(conn), nil
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }
func (t *transport) StreamCh() <-chan net.Conn           { return t.streams }

func (t *transport) Shutdown() error {
	t.stop()
	err := errors.Join(t.listener.Close(), t.socket.Close())
	t.running.Wait()
	return err
}

func (t *transport) readPackets() {
	buffer := make([]byte, 64<<10)
	for t.ctx.Err() == nil {
		n, from, err := t.socket.ReadFrom(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil || !t.seal.holds(buffer[:n]) {
			continue
		}
		select {
		case t.packets <- &memberlist.Packet{Buf: bytes.Clone(buffer[:n]), From: from, Timestamp: time.Now()}:
		case <-t.ctx.Done():
		}
	}
}

func (t *transport) acceptStreams() {
	for {
		conn, err := t.listener.Accept()
		if err != nil {
			return
		}
		select {
		case t.streams <- t.bound(conn):
		case <-t.ctx.Done():
		}
	}
}

// bound makes conn close at Shutdown, since memberlist does not end the exchanges that are under way.
func (t *transport) bound(conn net.Conn) net.Conn { return mux.CloseWith(t.ctx, conn) }
