package mux

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
)

// Network is the seam through which tests cut and heal connections.
type Network interface {
	// Listen binds one port number for both TCP and UDP.
	Listen(address string) (net.Listener, net.PacketConn, error)
	Dial(ctx context.Context, address string) (net.Conn, error)
}

// OS is the machine's own network.
type OS struct{}

// Listen implements Network.
func (OS) Listen(address string) (net.Listener, net.PacketConn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, nil, err
	}
	family := ""
	if ip := net.ParseIP(host); ip.To4() != nil {
		family = "4" // Otherwise 0.0.0.0 would open IPv6 too.
	}
	for tries := 0; ; tries++ {
		stream, err := net.Listen("tcp"+family, address)
		if err != nil {
			return nil, nil, explainBind(address, "TCP", err)
		}
		packets, err := net.ListenPacket("udp"+family, stream.Addr().String())
		if err == nil {
			return stream, packets, nil
		}
		stream.Close()
		if port != "0" || tries == 16 { // A number that is free for TCP can be taken for UDP.
			return nil, nil, explainBind(address, "UDP", err)
		}
	}
}

// Dial implements Network.
func (OS) Dial(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func explainBind(address, protocol string, err error) error {
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		hint := ""
		if protocol == "TCP" && !strings.HasSuffix(address, ":"+DefaultPort) {
			hint = " (a head also takes the port after its own for the dashboard, unless it has --http)"
		}
		return fmt.Errorf("cannot listen on %s (%s): %w; stop the process that has it, or give --listen another port%s",
			address, protocol, syscall.EADDRINUSE, hint)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return fmt.Errorf("cannot listen on %s: it is not an address of this machine; give --listen one that is, and --advertise what others dial", address)
	default:
		return fmt.Errorf("cannot listen on %s: %w; check --listen", address, err)
	}
}
