package route

import (
	"cmp"
	"slices"
)

// Candidates returns every route from one end's ports to the other's, best first.
// Among equals, those between ports of one name and then of one position come
// first: a fabric that is built in rails joins those.
func Candidates(mine, theirs []Port, prefer Family) []Route {
	var routes []Route
	for shift := range theirs {
		for i, from := range mine {
			routes = append(routes, Between(from, theirs[(i+shift)%len(theirs)], prefer)...)
		}
	}
	slices.SortStableFunc(routes, func(a, b Route) int {
		return cmp.Or(a.distance()-b.distance(), count(a.From.Device != a.To.Device)-count(b.From.Device != b.To.Device))
	})
	// A pair of ports with only link-local addresses is not worth a rail beside a routable pair.
	if len(routes) > 0 && routes[0].From.Family.Routable() {
		routes = slices.DeleteFunc(routes, func(r Route) bool { return !r.From.Family.Routable() })
	}
	return routes
}

// load counts the routes at each end's ports.
type load struct{ from, to map[Place]int }

func loadOf(routes []Route) load {
	l := load{map[Place]int{}, map[Place]int{}}
	for _, r := range routes {
		l.from[r.From.Place]++
		l.to[r.To.Place]++
	}
	return l
}

// Wanted returns the candidates that would put a port to work which has none of the routes in have.
func Wanted(candidates, have []Route) []Route {
	l := loadOf(have)
	return slices.DeleteFunc(slices.Clone(candidates), func(r Route) bool { return l.from[r.From.Place] > 0 && l.to[r.To.Place] > 0 })
}

// Cover returns a few of the candidates that, with the routes in have, put every
// port to work that can be, each with about as many routes as its fellows.
func Cover(candidates, have []Route) []Route {
	all := slices.Clone(have)
	for {
		if candidates = Wanted(candidates, all); len(candidates) == 0 {
			return all[len(have):]
		}
		l := loadOf(all)
		busy := func(r Route) int { return l.from[r.From.Place] + l.to[r.To.Place] }
		all = append(all, slices.MinFunc(candidates, func(a, b Route) int { return cmp.Or(a.distance()-b.distance(), busy(a)-busy(b)) }))
	}
}
