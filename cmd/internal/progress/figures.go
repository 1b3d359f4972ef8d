package progress

import (
	"fmt"
	"time"
)

// figures returns words such as "12s", or "1.0 GiB of 2.0 GiB, 85.3 MiB/s, 12s".
func (t *Task) figures(now time.Time) string {
	elapsed := now.Sub(t.began).Truncate(time.Second).String()
	if t.counted.IsZero() {
		return elapsed
	}
	moved := size(float64(t.bytes))
	if t.total > 0 {
		moved += " of " + size(float64(t.total))
	}
	return fmt.Sprintf("%s, %s/s, %s", moved, size(float64(t.bytes)/max(now.Sub(t.counted), beat).Seconds()), elapsed)
}

func size(bytes float64) string {
	switch {
	case bytes >= 1<<30:
		return fmt.Sprintf("%.1f GiB", bytes/(1<<30))
	case bytes >= 1<<20:
		return fmt.Sprintf("%.1f MiB", bytes/(1<<20))
	default:
		return fmt.Sprintf("%.1f KiB", bytes/(1<<10))
	}
}
