package clustertest

import (
	"slices"
	"time"
)

// everywhere is the place of one whom the network's faults spare.
const everywhere = ""

// route is the two ends of a connection or packet, in the direction of travel.
type route struct{ from, to string }

func (r route) back() route { return route{r.to, r.from} }

// A rule holds back what goes from some members to others: for its delay, or with none until it is lifted.
type rule struct {
	// Either may be just Others.
	from, to []string
	bothWays bool
	delay    time.Duration
}

func (r *rule) covers(way route) bool {
	if way.from == everywhere || way.to == everywhere || way.from == way.to {
		return false
	}
	leads := func(way route) bool { return among(way.from, r.from, r.to) && among(way.to, r.to, r.from) }
	return leads(way) || r.bothWays && leads(way.back())
}

func among(member string, side, opposite []string) bool {
	return slices.Contains(side, member) || slices.Contains(side, Others) && !slices.Contains(opposite, member)
}
