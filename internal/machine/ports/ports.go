// Package ports chooses TCP ports for workers.
//
// A port that a command will bind later cannot be held open for it, and one that
// was merely found free may be taken in between. [Keep] closes the two usual ways
// for that to happen. It avoids the kernel's ephemeral range, from which outgoing
// connections and listeners on port 0 are served. And it claims the port against
// every other Muster process in the network namespace, by binding an abstract Unix
// socket named for it, which the kernel frees however the process ends. Off Linux,
// a claim holds within the process only.
package ports

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// ErrExhausted reports that every port of a range is in use or kept.
var ErrExhausted = errors.New("no free port")

// defaultRanges serve Keep when no range is set, the first for as long as it
// lasts. They avoid Linux's ephemeral ports, torchrun's 29400 and 29500, and the
// node ports of Kubernetes.
var defaultRanges = []Range{{20000, 28999}, {61000, maxPort}}

// Port is a port that no other Muster process will choose until it is released.
type Port struct {
	number  int
	claim   io.Closer
	release sync.Once
}

// Number returns the port's number.
func (p *Port) Number() int { return p.number }

// Release gives the port up. It may be called more than once.
func (p *Port) Release() { p.release.Do(func() { p.claim.Close() }) }

// Keep chooses a port that a command can bind later, on host or on the wildcard
// address, with or without SO_REUSEADDR. With no range set, the port is from
// 20000-28999 or 61000-65535. Nothing listens on it meanwhile.
func Keep(host string, r Range) (*Port, error) {
	if err := checkLocal(host); err != nil {
		return nil, fmt.Errorf("keep a port on %s: %w", host, err)
	}
	return choose(r, probe)
}

// Listen listens on host, on a port of the range that is not kept. With no range
// set, the kernel chooses. An empty host is refused rather than taken for the
// wildcard address.
func Listen(host string, r Range) (net.Listener, error) {
	if host == "" {
		return nil, errors.New("listen for a worker: no address was given")
	}
	if r == (Range{}) {
		return listenEphemeral(host)
	}
	var listener net.Listener
	port, err := choose(r, func(port int) (err error) {
		listener, err = listen(host, port)
		return err
	})
	if err != nil {
		return nil, err
	}
	port.Release() // From here on the listener itself holds the port.
	return listener, nil
}

// listenEphemeral passes over kept ports, which a range set by the user can put
// among the ephemeral ones.
func listenEphemeral(host string) (net.Listener, error) {
	for {
		listener, err := listen(host, 0)
		if err != nil {
			return nil, err
		}
		held, err := claim(listener.Addr().(*net.TCPAddr).Port)
		if err == nil {
			held.Close()
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			return listener, nil
		}
		defer listener.Close() // Open until the end, so that the kernel offers another.
	}
}

func listen(host string, port int) (net.Listener, error) {
	return ListenAt(net.JoinHostPort(host, strconv.Itoa(port)))
}

// ListenAt listens on a host:port. Unlike net.Listen, it does not take 0.0.0.0 for every IPv6 address too.
func ListenAt(hostPort string) (net.Listener, error) {
	if host, _, _ := net.SplitHostPort(hostPort); net.ParseIP(host).To4() != nil {
		return net.Listen("tcp4", hostPort)
	}
	return net.Listen("tcp", hostPort)
}

// choose returns the first port that can be claimed and that bind accepts.
func choose(r Range, bind func(port int) error) (*Port, error) {
	ranges := defaultRanges
	if r != (Range{}) {
		if err := r.check(); err != nil {
			return nil, err
		}
		ranges = []Range{r}
	}
	// A claim that was just given up lasts until each child that was being forked
	// has called exec, so a full range gets a second look.
	for _, pause := range []time.Duration{0, 100 * time.Millisecond} {
		time.Sleep(pause)
		for number := range candidates(ephemeralRange(), ranges...) {
			if port, err := take(number, bind); err == nil {
				return port, nil
			} else if !errors.Is(err, syscall.EADDRINUSE) {
				return nil, fmt.Errorf("take port %d: %w; check the node's address and --worker-ports", number, err)
			}
		}
	}
	return nil, fmt.Errorf("%w in %v: each is in use, kept for a worker, or was closed in the last minute; "+
		"give the node a wider range with --worker-ports", ErrExhausted, ranges[0])
}

func take(number int, bind func(port int) error) (*Port, error) {
	held, err := claim(number)
	if err != nil {
		return nil, err
	}
	if err := bind(number); err != nil {
		held.Close()
		return nil, err
	}
	return &Port{number: number, claim: held}, nil
}
