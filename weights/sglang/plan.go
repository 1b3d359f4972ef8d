package sglang

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// probeTime is how long a port that drops packets holds up a load.
const probeTime = time.Second

// A plan is what TP rank 0 finds out before a load, and all ranks act on.
type plan struct {
	Ports []int
	// Address stands for the new replica in the names of its groups.
	Address netip.Addr
	Version string
	// Checksums has a list for each rank, or none.
	Checksums []checksums
}

// groupName is what the routes take. Each rank adds its port and its number.
func (p *plan) groupName() string { return "send_weights_" + p.Address.String() }

// survey checks all that the instance tells cheaply, and returns the version of its weights.
func (s *server) survey(ctx context.Context, ports []int) (version string, err error) {
	l, err := s.layout(ctx)
	if err != nil {
		return "", err
	}
	if err := l.canSend(len(ports)); err != nil {
		return "", fmt.Errorf("%v: %w", s, err)
	}
	if version, err = s.version(ctx); err != nil {
		return "", err
	}
	if strings.HasPrefix(version, incomplete) {
		return "", fmt.Errorf("%v is at version %q: %w", s, version, ErrHalfUpdated)
	}
	return version, s.checkFree(ctx, ports)
}

// checkFree refuses ports on which the instance's machine already listens. Only TP rank 0 would report that
// it cannot bind its own, and the store of a load that failed would be used again, with that load's NCCL id.
func (s *server) checkFree(ctx context.Context, ports []int) error {
	var probes errgroup.Group
	for _, port := range ports {
		probes.Go(func() error {
			if connection, _ := (&net.Dialer{Timeout: probeTime}).DialContext(ctx, "tcp", s.at(port)); connection != nil {
				connection.Close()
				return fmt.Errorf("%v: something already listens on port %d there; give other Ports", s, port)
			}
			return nil
		})
	}
	return probes.Wait()
}

// at returns the address of a port on the instance's machine.
func (s *server) at(port int) string { return net.JoinHostPort(s.url.Hostname(), strconv.Itoa(port)) }

// routeFrom returns this machine's address on the way to a port of the instance. It sends nothing.
func (s *server) routeFrom(ctx context.Context, port int) (netip.Addr, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "udp", s.at(port))
	if err != nil {
		return netip.Addr{}, fmt.Errorf("find the way to %v: %w", s, err)
	}
	defer socket.Close()
	return socket.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), nil
}
