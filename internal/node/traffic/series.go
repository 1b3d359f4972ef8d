package traffic

import "time"

// A series is a ring of the bytes of each second.
type series [Seconds + lag + 1]struct {
	second int64
	bytes  uint64
}

// add shares bytes out among the seconds that they took, so that a steady flow plots as a flat line.
func (s *series) add(bytes uint64, from, to time.Time) {
	for from, to = from.Round(0), to.Round(0); bytes > 0; {
		share, next := bytes, time.Unix(from.Unix()+1, 0)
		if next.Before(to) {
			share = min(bytes, uint64(float64(bytes)*float64(next.Sub(from))/float64(to.Sub(from))))
		}
		slot := &s[uint64(from.Unix())%uint64(len(s))]
		if slot.second != from.Unix() {
			slot.second, slot.bytes = from.Unix(), 0
		}
		slot.bytes += share
		bytes, from = bytes-share, next
	}
}

// before returns the seconds that end where a Unix time begins.
func (s *series) before(end int64) []uint64 {
	bytes := make([]uint64, Seconds)
	for _, slot := range s {
		if i := slot.second - end + Seconds; i >= 0 && i < Seconds {
			bytes[i] = slot.bytes
		}
	}
	return bytes
}
