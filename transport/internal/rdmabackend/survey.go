package rdmabackend

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/muster/muster/transport/internal/core"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/route"
)

// The rounds of a survey. It ends with the first in which neither end dials.
const (
	// likelyRound tries the routes that should work.
	likelyRound = iota
	// searchRound tries all ways to the ports that are still idle, at once, since each failure takes a time-out.
	searchRound
	// fillRound gives the routes that the search found their other queue pairs.
	fillRound
	rounds
)

// maxDials bounds a round, and keeps its messages within the limit of an exchange.
const maxDials = 48

// A survey finds the routes of a new link that carry bytes. Both ends run one, each for its own rails.
type survey struct {
	path       *path
	exchange   core.Exchange
	candidates []route.Route
	working    []*connection
	// failed says why each route last carried no bytes.
	failed map[route.Route]error
}

func (s *survey) run(ctx context.Context) error {
	for n := likelyRound; ; n++ {
		var routes []route.Route
		switch {
		case n == likelyRound:
			routes = s.lacking(route.Cover(s.candidates, nil))
		case n == searchRound:
			routes = route.Wanted(s.candidates, routesOf(s.working))
		case len(s.working) == 0:
			return fmt.Errorf("no route carries bytes: %s; check that the ports reach each other, or name other NICs, a GID index or a smaller MTU", joined(s.failures()))
		case n == fillRound:
			routes = s.lacking(routesOf(s.working))
		}
		if over, err := s.round(ctx, n, routes[:min(len(routes), maxDials)]); over || err != nil {
			return err
		}
	}
}

// lacking returns each route once for each queue pair that it lacks, first ones first.
func (s *survey) lacking(routes []route.Route) (wanted []route.Route) {
	has := map[route.Route]int{}
	for _, c := range s.working {
		has[c.Route]++
	}
	for n := range s.path.QueuePairs {
		for _, r := range routes {
			if has[r] == n {
				wanted = append(wanted, r)
				has[r]++
			}
		}
	}
	return wanted
}

// failures returns what is wrong with the routes that should have worked.
func (s *survey) failures() (all []error) {
	for _, r := range route.Cover(s.candidates, nil) {
		if err := s.failed[r]; err != nil && !slices.Contains(routesOf(s.working), r) {
			all = append(all, fmt.Errorf("%s: %w", r, err))
		}
	}
	return all
}

// round tries some routes, and answers the peer's. It reports that neither end had any.
func (s *survey) round(ctx context.Context, n int, routes []route.Route) (over bool, err error) {
	var mine proposal
	var tried []*connection
	defer func() {
		closeAll(slices.DeleteFunc(tried, func(c *connection) bool { return slices.Contains(s.working, c) }))
	}()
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
	s.keepBest(tried, inParallel(len(tried), func(i int) error { return tried[i].establish(ctx, accepted[i]) }))
	return false, ctx.Err()
}

// keepBest keeps the connections that were proven, on as few routes as put their ports to work.
func (s *survey) keepBest(tried []*connection, outcomes []error) {
	var proven []*connection
	for i, c := range tried {
		if outcomes[i] != nil {
			s.failed[c.Route] = outcomes[i]
		} else {
			proven = append(proven, c)
		}
	}
	kept := routesOf(s.working)
	kept = append(kept, route.Cover(routesOf(proven), kept)...)
	s.working = append(s.working, slices.DeleteFunc(proven, func(c *connection) bool { return !slices.Contains(kept, c.Route) })...)
}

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
