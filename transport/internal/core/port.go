package core

import (
	"cmp"
	"errors"
	"fmt"
	"net"

	"github.com/muster/muster/internal/machine/ports"
	"github.com/muster/muster/transport"
)

// A port is where an endpoint listens. The endpoint's mutex guards it.
type port struct {
	listener   net.Listener // Nil while the endpoint only dials.
	advertised string
	// The endpoint first listened on firstHost, and peers were told firstAlias. A
	// listener that moves to another port there keeps the alias, so that it is still reached.
	firstHost, firstAlias string
}

func (e *endpoint) Address() transport.Address {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.address()
}

func (e *endpoint) address() transport.Address {
	return transport.Address{HostPort: e.port.advertised, Name: e.name, Generation: e.generation}
}

// openPort gives a new endpoint its listener, if it is to have one.
func (e *endpoint) openPort(config *transport.Config) (err error) {
	if config.Listen != "" {
		if config.Listener, err = ports.ListenAt(config.Listen); err != nil {
			return err
		}
	}
	if config.Listener == nil {
		if config.Advertise != "" {
			return errors.New("there is nothing to Advertise: set either Listener or Listen")
		}
		return nil
	}
	advertised := cmp.Or(config.Advertise, config.Listener.Addr().String())
	host, _, err := net.SplitHostPort(advertised)
	if err != nil {
		return fmt.Errorf("bad Advertise: %w", err)
	}
	e.port.firstHost, _, _ = net.SplitHostPort(config.Listener.Addr().String())
	e.port.firstAlias = host
	return e.takePort(config.Listener, advertised)
}

func (e *endpoint) Listen(hostPort string) error {
	e.mu.Lock()
	open, closed := e.port.listener, e.life.Err() != nil
	if hostPort == "" {
		e.closePort()
	}
	e.mu.Unlock()
	switch {
	case closed:
		return errEndpointClosed
	case hostPort == "" || open != nil && listensAt(open, hostPort):
		return nil
	}
	listener, err := ports.ListenAt(hostPort)
	if err != nil {
		return err
	}
	host, number, _ := net.SplitHostPort(listener.Addr().String())
	if host == e.port.firstHost {
		host = e.port.firstAlias
	}
	if err = e.takePort(listener, net.JoinHostPort(host, number)); err != nil {
		listener.Close()
	}
	return err
}

// listensAt sees through the spelling of a host: a name, or any of those for every address.
func listensAt(listener net.Listener, hostPort string) bool {
	have, isTCP := listener.Addr().(*net.TCPAddr)
	want, err := net.ResolveTCPAddr("tcp", hostPort)
	return isTCP && err == nil && want.Port == have.Port &&
		(want.IP.Equal(have.IP) || have.IP.IsUnspecified() && (want.IP == nil || want.IP.IsUnspecified()))
}

// takePort serves a listener in place of the last one.
func (e *endpoint) takePort(listener net.Listener, advertised string) error {
	if host, _, _ := net.SplitHostPort(advertised); host == "" || net.ParseIP(host).IsUnspecified() {
		return fmt.Errorf("peers cannot dial %s; listen on, or set Advertise to, an address of this machine", advertised)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.life.Err() != nil {
		return errEndpointClosed
	}
	e.closePort()
	e.port.listener, e.port.advertised = listener, advertised
	e.running.Go(func() { e.acceptLoop(listener) })
	return nil
}

// closePort needs the endpoint's mutex.
func (e *endpoint) closePort() {
	if e.port.listener != nil {
		e.port.listener.Close()
	}
	e.port.listener, e.port.advertised = nil, ""
}
