package rdma

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/muster/muster/transport/internal/core"
	"github.com/muster/muster/transport/rdma/internal/rails"
	"github.com/muster/muster/transport/rdma/internal/route"
)

// Connect first tries the routes that should work. If that leaves ports idle, it
// tries all other ways to them at once, since each failure takes a time-out.
const (
	rounds = 2
	// maxDials bounds a round, and keeps its messages within the limit of an exchange.
	maxDials = 48
)

func (b *backend) Connect(ctx context.Context, peer core.Peer, exchange core.Exchange) (core.Path, error) {
	if peer.Encrypted() {
		return nil, fmt.Errorf("%w: rdma would send bytes in the clear, and one end set Encrypt", core.ErrUnsuited)
	}
	mine, unusable := b.offers()
	if len(mine) == 0 {
		return nil, fmt.Errorf("no usable RDMA port: %s", joined(unusable))
	}
	theirs, err := swap(exchange, hello{NICs: len(b.nics), Ports: mine})
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(theirs.Ports, func(p route.Port) bool { return p.NIC < 0 || p.NIC >= theirs.NICs || p.MaxMessage == 0 }) {
		return nil, errors.New("the peer offers a malformed port")
	}
	s := &survey{
		path:       &path{backend: b, peer: peer, peerNICs: theirs.NICs, answering: map[int]answering{}},
		exchange:   exchange,
		candidates: route.Candidates(mine, theirs.Ports, familyOf(peer)),
	}
	if len(s.candidates) == 0 {
		return nil, fmt.Errorf("the two ends share no kind of address: this one has %s and that one %s; give them one IP version, or the same kind of GID index",
			route.Describe(mine), route.Describe(theirs.Ports))
	}
	if err := s.run(ctx); err != nil {
		closeAll(s.working)
		s.path.Close()
		return nil, err
	}
	for _, why := range append(unusable, s.failures...) {
		peer.Note(fmt.Sprintf("rdma goes without a rail: %v", why))
	}
	conns := make([]rails.Conn, len(s.working))
	for i, c := range s.working {
		conns[i] = c
		b.log.Debug("rdma rail", zap.Stringer("route", c.Route), zap.Int("mtu", c.Route.MTU))
	}
	s.path.rails = rails.Start(conns, peer.Timeout(), peer.Note)
	return s.path, nil
}

// familyOf returns the IP version of a link's own connection, which is known to be set up.
func familyOf(peer core.Peer) route.Family {
	local, _ := peer.Addresses()
	if address, ok := local.(*net.TCPAddr); ok && address.IP.To4() == nil {
		return route.IPv6
	}
	return route.IPv4
}

// A survey finds the routes of a new link that carry bytes.
type survey struct {
	path       *path
	exchange   core.Exchange
	candidates []route.Route
	working    []*connection
	// failures are those of the first round, whose routes should have worked and did not in the second either.
	failures []error
}

func (s *survey) run(ctx context.Context) error {
	for n := 0; ; n++ {
		var routes []route.Route
		switch {
		case n == 0:
			routes = route.Cover(s.candidates, nil)
		case n < rounds:
			routes = route.Wanted(s.candidates, routesOf(s.working))
		case len(s.working) == 0:
			return fmt.Errorf("no route carries bytes: %s; check that the ports reach each other, or name other NICs, a GID index or a smaller MTU", joined(s.failures))
		}
		if over, err := s.round(ctx, n, routes[:min(len(routes), maxDials)]); over || err != nil {
			return err
		}
	}
}

// round tries some routes, and answers the peer's. It reports that neither end had any.
func (s *survey) round(ctx context.Context, n int, routes []route.Route) (over bool, err error) {
	var mine round
	var tried []*connection
	var failures []error
	defer func() { closeAll(tried) }()
	for i, r := range routes {
		c, err := s.path.newConnection(n*maxDials+i, r)
		if err != nil {
			return false, fmt.Errorf("%s: %w", r.From, err)
		}
		tried, mine.Dials = append(tried, c), append(mine.Dials, c.dial)
	}
	for _, c := range s.working {
		mine.Keep = append(mine.Keep, c.Rail)
	}
	theirs, err := swap(s.exchange, mine)
	if err != nil {
		return false, err
	}
	s.path.keepOnly(theirs.Keep)
	if len(mine.Dials)+len(theirs.Dials) == 0 {
		return true, nil
	}
	if n >= rounds || len(theirs.Dials) > maxDials {
		return false, errors.New("the peer asks for too many connections")
	}
	accepted, err := swap(s.exchange, inParallel(len(theirs.Dials), func(i int) acceptance { return s.path.accept(theirs.Dials[i]) }))
	if err != nil {
		return false, err
	}
	if len(accepted) != len(tried) {
		return false, fmt.Errorf("the peer answers %d of %d dials", len(accepted), len(tried))
	}
	var proven []*connection
	for i, err := range inParallel(len(tried), func(i int) error { return tried[i].establish(ctx, accepted[i]) }) {
		if err != nil {
			failures = append(failures, &routeError{tried[i].Route, err})
		} else {
			proven = append(proven, tried[i])
		}
	}
	chosen := route.Cover(routesOf(proven), routesOf(s.working))
	tried = slices.DeleteFunc(tried, func(c *connection) bool {
		keep := slices.Contains(chosen, c.Route)
		if keep {
			s.working = append(s.working, c)
		}
		return keep
	})
	if n == 0 {
		s.failures = failures
	}
	s.failures = slices.DeleteFunc(s.failures, func(err error) bool {
		failed, _ := errors.AsType[*routeError](err)
		return slices.Contains(chosen, failed.route)
	})
	return false, ctx.Err()
}

// A routeError is why a route carries no bytes.
type routeError struct {
	route route.Route
	err   error
}

func (e *routeError) Error() string { return fmt.Sprintf("%s: %v", e.route, e.err) }

func routesOf(conns []*connection) []route.Route {
	routes := make([]route.Route, len(conns))
	for i, c := range conns {
		routes[i] = c.Route
	}
	return routes
}

func closeAll(conns []*connection) {
	for _, c := range conns {
		c.Close()
	}
}

func inParallel[T any](n int, f func(i int) T) []T {
	results := make([]T, n)
	var running sync.WaitGroup
	for i := range results {
		running.Go(func() { results[i] = f(i) })
	}
	running.Wait()
	return results
}
