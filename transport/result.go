package transport

import (
	"fmt"
	"time"

	"github.com/muster/muster/internal/wording"
)

// A Result describes a finished transfer. It is plain data, to be passed in messages.
type Result struct {
	Backend  string
	Bytes    int64
	Duration time.Duration
}

// GBps returns the rate in units of 10⁹ bytes a second.
func (r Result) GBps() float64 {
	if r.Duration <= 0 {
		return 0
	}
	return float64(r.Bytes) / float64(r.Duration.Nanoseconds())
}

// String returns a line such as "512.0 MiB over tcp in 215ms (2.50 GB/s)".
func (r Result) String() string {
	precision := time.Millisecond
	if r.Duration < 10*time.Millisecond {
		precision = time.Microsecond
	}
	return fmt.Sprintf("%s over %s in %s (%.2f GB/s)", wording.Size(r.Bytes), r.Backend, r.Duration.Round(precision), r.GBps())
}
