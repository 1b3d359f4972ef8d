package ports

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
)

const maxPort = 65535

// Range is the ports from First to Last, both included. The zero value means that
// no range was set.
type Range struct{ First, Last int }

// ParseRange reads a range such as "20000-20100", or a single port. An empty text
// gives the zero Range.
func ParseRange(text string) (Range, error) {
	if text == "" {
		return Range{}, nil
	}
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, errFirst := strconv.Atoi(strings.TrimSpace(from))
	last, errLast := strconv.Atoi(strings.TrimSpace(to))
	if errFirst != nil || errLast != nil {
		return Range{}, fmt.Errorf("%q is not a range of ports: write FIRST-LAST, such as 20000-20100", text)
	}
	r := Range{first, last}
	if err := r.check(); err != nil {
		return Range{}, err
	}
	return r, nil
}

// String returns the text that ParseRange reads.
func (r Range) String() string {
	if r == (Range{}) {
		return ""
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

func (r Range) check() error {
	if r.First < 1 || r.First > r.Last || r.Last > maxPort {
		return fmt.Errorf("%d-%d is not a range of ports: both ends must be from 1 to %d, the lower first", r.First, r.Last, maxPort)
	}
	return nil
}

func (r Range) contains(port int) bool { return r.First <= port && port <= r.Last }

// candidates yields each port once, from a random start, so that processes seldom
// race for one and a port is seldom used again soon. The ports in ephemeral come
// last, because any outgoing connection can take them.
func candidates(ephemeral Range, ranges ...Range) iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, risky := range []bool{false, true} {
			for _, r := range ranges {
				size := r.Last - r.First + 1
				start := rand.IntN(size)
				for i := range size {
					if port := r.First + (start+i)%size; ephemeral.contains(port) == risky && !yield(port) {
						return
					}
				}
			}
		}
	}
}

// ephemeralRange returns the ports that the kernel gives to outgoing connections.
func ephemeralRange() Range {
	var r Range
	text, _ := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range")
	if _, err := fmt.Sscan(string(text), &r.First, &r.Last); err != nil {
		return Range{32768, maxPort} // Covers the defaults of Linux and macOS.
	}
	return r
}
