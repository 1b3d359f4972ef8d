package actors

import (
	"time"

	"github.com/muster/muster/internal/link"
)

// Timing holds the time-outs of a cluster.
type Timing struct {
	// Probe is how often gossip checks on a member, and the leader on nodes and leases.
	Probe time.Duration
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

// DefaultTiming suits a data centre's network.
func DefaultTiming() Timing {
	return Timing{
		Probe:     300 * time.Millisecond,
		Link:      link.DefaultTimeout,
		Silence:   3 * time.Second,
		Grace:     15 * time.Second,
		MassGrace: 2 * time.Minute,
		Repair:    time.Minute,
		Lease:     15 * time.Second,
		Redial:    2 * time.Second,
		Stop:      5 * time.Second,
	}
}

// vigil knows since when the leader has been watching without a break. Time for
// which it was paused, or was not the leader, counts against nobody.
type vigil struct{ since, last time.Time }

// tick returns the start of the present vigil, which a gap longer than pause ends.
func (v *vigil) tick(now time.Time, pause time.Duration) time.Time {
	if now.Sub(v.last) > pause {
		v.since = now
	}
	v.last = now
	return v.since
}
