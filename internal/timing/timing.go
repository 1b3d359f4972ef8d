// Package timing says how long things last: a cluster's time-outs, the pause between two tries, and a context that ends with another.
package timing

import (
	"time"
)

// Timing is the same on every head and node, but for Stop.
type Timing struct {
	// Probe is how often gossip checks on a member, and the leader on nodes and leases.
	Probe time.Duration
	// Election is how long heads wait for a silent leader before they elect another.
	Election time.Duration
	// Link is how long a peer may be silent before the link to it breaks.
	Link time.Duration
	// Silence is how long the leader must not have heard from a node to accept gossip's verdict on it.
	Silence time.Duration
	// Grace is how long a node may be silent whatever gossip says, as after an election.
	Grace time.Duration
	// MassGrace replaces both when most nodes are silent, since the fault is then likely the head's.
	MassGrace time.Duration
	// Repair is how long a group holds its other bundles while it waits for the lost ones.
	Repair time.Duration
	// Lease is how long a silent client keeps its groups, and Redial how long one whose connection has closed does.
	Lease, Redial time.Duration
	// Stop is the time between a worker's SIGTERM and its SIGKILL.
	Stop time.Duration
}

// DefaultLink is the Link of Default, for a process that has not heard the cluster's.
const DefaultLink = 10 * time.Second

// Default suits a data centre's network.
func Default() Timing {
	return Timing{
		Probe:     300 * time.Millisecond,
		Election:  500 * time.Millisecond,
		Link:      DefaultLink,
		Silence:   3 * time.Second,
		Grace:     15 * time.Second,
		MassGrace: 2 * time.Minute,
		Repair:    time.Minute,
		Lease:     15 * time.Second,
		Redial:    2 * time.Second,
		Stop:      5 * time.Second,
	}
}

// Slow suits a network that may lose packets or stall for some seconds, such as one between sites.
func Slow() Timing {
	return Timing{
		Probe:     time.Second,
		Election:  2500 * time.Millisecond,
		Link:      40 * time.Second,
		Silence:   15 * time.Second,
		Grace:     time.Minute,
		MassGrace: 5 * time.Minute,
		Repair:    3 * time.Minute,
		Lease:     time.Minute,
		Redial:    10 * time.Second,
		Stop:      Default().Stop,
	}
}
