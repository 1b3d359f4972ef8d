package clustertest

import "time"

// The names that the network's faults take beside those of heads and nodes.
const (
	// Clients is the clients that are not in a worker.
	Clients = "clients"
	// Others is, for one end of a cut, everyone but the other end.
	Others = "others"
)

// Partition puts the named heads and nodes, and perhaps [Clients], on an island
// of their own. Between islands nothing gets through, and nothing is refused.
func (c *Cluster) Partition(names ...string) {
	c.t.Helper()
	for _, name := range names {
		c.checkPlace(name)
	}
	c.fabric.isolate(names)
}

// Cut parts a from b, and leaves both in touch with everyone else. Either may be [Clients], or [Others].
func (c *Cluster) Cut(a, b string) {
	c.t.Helper()
	c.CutOneWay(a, b)
	c.CutOneWay(b, a)
}

// CutOneWay holds back what from sends to to, and lets the other direction through on connections that
// stand. No new one can be made, since a handshake goes both ways. Either may be [Clients], or [Others].
func (c *Cluster) CutOneWay(from, to string) {
	c.t.Helper()
	if from == to {
		c.t.Fatalf("clustertest: a cut needs two ends, and both are %q", from)
	}
	for _, name := range []string{from, to} {
		if name != Others {
			c.checkPlace(name)
		}
	}
	c.fabric.impose(rule{from: []string{from}, to: []string{to}})
}

// Delay adds d to the way of all that a head or node, or [Clients], sends to others and gets from
// them, and so twice that to a round trip. Delays add up.
func (c *Cluster) Delay(name string, d time.Duration) {
	c.t.Helper()
	if c.checkPlace(name); d <= 0 {
		c.t.Fatalf("clustertest: the delay of %s is %v; it must be above 0, and Heal ends it", name, d)
	}
	c.fabric.impose(rule{from: []string{name}, to: []string{Others}, bothWays: true, delay: d})
}

// Heal ends all partitions, cuts and delays. What they held up on connections that still stand is delivered.
func (c *Cluster) Heal() { c.fabric.heal() }

func (c *Cluster) checkPlace(name string) {
	c.t.Helper()
	if name != Clients {
		c.member(name)
	}
}
