// Package wording writes for people: counts, sizes, and text from elsewhere.
package wording

import (
	"fmt"
	"math"
	"strconv"
)

// Count is a number with its noun, as in "3 nodes". Events in the ledger are made with it, so what it gives must not change.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Scale returns bytes in the largest binary unit that they fill.
func Scale(bytes float64) (_ float64, unit string) {
	unit = "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB", "PiB"} {
		if math.Abs(bytes) < 1024 {
			break
		}
		bytes, unit = bytes/1024, larger
	}
	return bytes, unit
}

// Size is a number of bytes, as in "512 B" or "1.5 GiB".
func Size[N int64 | float64](bytes N) string {
	number, unit := Scale(float64(bytes))
	if unit == "B" {
		return fmt.Sprintf("%.0f B", number)
	}
	return fmt.Sprintf("%.1f %s", number, unit)
}
