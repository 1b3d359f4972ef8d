package route

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

// An End is a port and the one address of it that a route uses.
type End struct {
	Place
	Address
	LID uint16
}

func (e End) String() string {
	switch e.Family {
	case InfiniBand:
		return fmt.Sprintf("%s (LID %d)", e.Place, e.LID)
	case RoCEv1:
		return fmt.Sprintf("%s (%s, RoCE v1)", e.Place, e.ip())
	}
	return fmt.Sprintf("%s (%s)", e.Place, e.ip())
}

// A Route is a way from a port of one endpoint to a port of another, with the terms that both can keep.
type Route struct {
	From, To   End
	Global     bool
	MTU, Reads int
	MaxMessage uint32
}

func (r Route) String() string { return fmt.Sprintf("%s to %s", r.From, r.To) }

// Reverse returns the route as the other end sees it.
func (r Route) Reverse() Route {
	r.From, r.To = r.To, r.From
	return r
}

// Loopback returns the route from this one's first port to itself.
func (r Route) Loopback() Route {
	r.To = r.From
	return r
}

// Destination returns what a queue pair at the route's first port needs to know of it.
func (r Route) Destination() verbs.Destination {
	to := verbs.Destination{LID: r.To.LID, Global: r.Global, GIDIndex: r.From.Index, GID: r.To.GID, MTU: r.MTU, Reads: r.Reads}
	if r.To.Family == InfiniBand && !r.near() {
		to.LID = cmp.Or(r.To.floatingLID(), r.To.LID)
	}
	return to
}

func (r Route) near() bool { return r.From.sameSubnet(r.To.Address) }

// distance ranks routes by how likely they are to work, and to stay off routers.
func (r Route) distance() int {
	switch {
	case !r.From.Family.Routable():
		return 2
	case !r.near():
		return 1
	}
	return 0
}

// Between returns the routes from one port to another, one for each family that
// they share, best first. Prefer breaks ties. Link-local addresses serve only
// where the two share no other family.
func Between(from, to Port, prefer Family) []Route {
	var routes []Route
	for _, a := range from.Addresses {
		for _, b := range to.Addresses {
			if a.Family != b.Family {
				continue
			}
			routes = append(routes, Route{
				From: End{from.Place, a, from.LID}, To: End{to.Place, b, to.LID},
				Global: a.Family != InfiniBand || !a.sameSubnet(b) || from.NeedsGRH || to.NeedsGRH,
				// A larger MTU than either port's is accepted, and then nothing arrives. So is 0 for reads.
				MTU: min(from.MTU, to.MTU), Reads: max(1, min(from.Reads, to.Reads)), MaxMessage: max(1, min(from.MaxMessage, to.MaxMessage)),
			})
		}
	}
	slices.SortStableFunc(routes, func(a, b Route) int {
		return cmp.Or(a.distance()-b.distance(), count(a.From.Family != prefer)-count(b.From.Family != prefer))
	})
	var best []Route
	for _, r := range routes {
		family := r.From.Family
		if family.Routable() == routes[0].From.Family.Routable() && !slices.ContainsFunc(best, func(b Route) bool { return b.From.Family == family }) {
			best = append(best, r)
		}
	}
	return best
}

// Describe lists ports and their addresses, for an error.
func Describe(ports []Port) string {
	var ends []string
	for _, p := range ports {
		for _, a := range p.Addresses {
			ends = append(ends, End{p.Place, a, p.LID}.String())
		}
	}
	return strings.Join(ends, ", ")
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}
