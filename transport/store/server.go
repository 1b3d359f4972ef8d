package store

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// greetingTimeout is how long a connection may say nothing at first.
const greetingTimeout = 30 * time.Second

// Config describes a server.
type Config struct {
	// Allow lists the hosts that may connect, the server's own included. It must not be empty.
	Allow []netip.Prefix
	// MaxBytes bounds the keys and values that are stored, with 128 bytes more for each. As much
	// again bounds the requests that are being read or that wait. The default is 256 MiB.
	MaxBytes int64
	// MaxConnections bounds the connections, and so the waiters: each has one at most. The default is 65,536.
	MaxConnections int
	// Refused, if set, is told why the server hangs up on a client. It may be called from several goroutines at once.
	Refused func(client netip.AddrPort, reason error)
}

// A Server hosts one store, which is empty at first.
type Server struct {
	listener net.Listener
	table    *table
	transit  budget
	running  sync.WaitGroup

	mu     sync.Mutex
	config Config // Only Allow changes.
	// conns is nil once the server is closed.
	conns map[net.Conn]netip.AddrPort
}

// Listen starts a server on exactly this address: an IP address and a port, such as
// 10.0.0.1:29500 or [fd00::1]:29500. With port 0, the system chooses one.
func Listen(address string, config Config) (*Server, error) {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, fmt.Errorf("host a store on %q: write IP:PORT, such as 10.0.0.1:29500 or [fd00::1]:29500", address)
	}
	network := "tcp6" // Plain "tcp" would open a wildcard in both families.
	if parsed.Addr().Unmap().Is4() {
		network = "tcp4"
	}
	listener, err := net.Listen(network, address)
	if err != nil {
		return nil, fmt.Errorf("host a store: %w", err)
	}
	return Serve(listener, config)
}

// Serve starts a server on a TCP listener, which it owns from then on, even if it fails.
func Serve(listener net.Listener, config Config) (*Server, error) {
	if len(config.Allow) == 0 || config.MaxBytes < 0 || config.MaxConnections < 0 {
		listener.Close()
		return nil, fmt.Errorf("host a store on %v: its Config needs the hosts to Allow, and no negative limit", listener.Addr())
	}
	config.Allow = slices.Clone(config.Allow)
	config.MaxBytes, config.MaxConnections = cmp.Or(config.MaxBytes, 256<<20), cmp.Or(config.MaxConnections, 64<<10)
	s := &Server{
		listener: listener, config: config, conns: map[net.Conn]netip.AddrPort{},
		table: newTable(config.MaxBytes), transit: budget{purpose: "the requests in progress", limit: config.MaxBytes},
	}
	s.running.Go(s.accept)
	return s, nil
}

// Addr returns the address that the server listens on.
func (s *Server) Addr() netip.AddrPort { return addrPort(s.listener.Addr()) }

// SetAllowed replaces [Config.Allow], and hangs up on the hosts that are no longer in it.
func (s *Server) SetAllowed(hosts []netip.Prefix) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.config.Allow = slices.Clone(hosts)
	for conn, client := range s.conns {
		if !s.allows(client) {
			conn.Close()
		}
	}
}

// Close hangs up on every client. When it returns, the port can be bound again.
func (s *Server) Close() error {
	s.mu.Lock()
	s.listener.Close()
	for conn := range s.conns {
		conn.Close()
	}
	s.conns = nil
	s.mu.Unlock()
	s.running.Wait()
	return nil
}

func (s *Server) accept() {
	for {
		conn, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(20 * time.Millisecond) // It is out of descriptors, until some client leaves.
			continue
		}
		client := addrPort(conn.RemoteAddr())
		if err := s.admit(conn, client); err != nil {
			s.hangUp(conn, client, err)
		} else {
			s.running.Go(func() { s.serve(conn, client) })
		}
	}
}

func (s *Server) allows(client netip.AddrPort) bool {
	host := client.Addr().WithZone("")
	return slices.ContainsFunc(s.config.Allow, func(p netip.Prefix) bool { return p.Contains(host) })
}

func (s *Server) admit(conn net.Conn, client netip.AddrPort) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.conns == nil:
		return net.ErrClosed
	case !s.allows(client):
		return fmt.Errorf("%v is not among the allowed hosts", client.Addr())
	case len(s.conns) >= s.config.MaxConnections:
		return fmt.Errorf("another connection would be %w of %d", ErrLimit, s.config.MaxConnections)
	}
	s.conns[conn] = client
	return nil
}

func (s *Server) serve(conn net.Conn, client netip.AddrPort) {
	session := newSession(s.table, &s.transit, conn)
	defer session.end()
	_ = conn.SetReadDeadline(time.Now().Add(greetingTimeout)) // It fails only if the next read does.
	err := session.validate()
	if err == nil {
		_ = conn.SetReadDeadline(time.Time{})
		err = session.serve()
	}
	s.hangUp(conn, client, err)
}

func (s *Server) hangUp(conn net.Conn, client netip.AddrPort, reason error) {
	s.mu.Lock()
	delete(s.conns, conn)
	s.mu.Unlock()
	if s.config.Refused != nil && !broken(reason) {
		s.config.Refused(client, reason)
	}
	conn.Close()
}

// broken reports whether an error is the connection's, and not about what it carried.
func broken(err error) bool {
	_, ofNetwork := errors.AsType[net.Error](err)
	return ofNetwork || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

func addrPort(address net.Addr) netip.AddrPort {
	tcp, _ := address.(*net.TCPAddr)
	return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
}
