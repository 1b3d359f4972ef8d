package actors

import "time"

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
