package rdmabackend

import (
	"fmt"
	"os"
	"strings"

	"github.com/muster/muster/internal/cuda"
)

// readOnly reports whether any of the memory is mapped without the right to write.
func readOnly(memory []byte) bool {
	first := cuda.Address(memory)
	maps, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(maps)) {
		var start, end uintptr
		var rights string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &rights); err == nil &&
			start < first+uintptr(len(memory)) && first < end && !strings.Contains(rights, "w") {
			return true
		}
	}
	return false
}
