package progress

import (
	"fmt"
	"time"

	"github.com/muster/muster/internal/wording"
)

// figures returns words such as "12s", or "1.0 GiB of 2.0 GiB, 85.3 MiB/s, 12s".
func (t *Task) figures(now time.Time) string {
	elapsed := now.Sub(t.began).Truncate(time.Second).String()
	if t.counted.IsZero() {
		return elapsed
	}
	moved := wording.Size(t.bytes)
	if t.total > 0 {
		moved += " of " + wording.Size(t.total)
	}
	return fmt.Sprintf("%s, %s/s, %s", moved, wording.Size(float64(t.bytes)/max(now.Sub(t.counted), beat).Seconds()), elapsed)
}
