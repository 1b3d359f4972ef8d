package gpu

import (
	"strings"
	"testing"
)

func TestSimulatedDevicesAreLabelledAndDistinct(t *testing.T) {
	devices := append(Simulate("a", 2), Simulate("b", 1)...)
	seen := map[string]bool{}
	for _, d := range devices {
		if !d.Simulated || !strings.Contains(d.Model, "Simulated") || !strings.HasPrefix(d.UUID, "SIMULATED") || seen[d.UUID] {
			t.Errorf("device %+v", d)
		}
		seen[d.UUID] = true
	}
	if devices[1].Index != 1 || devices[2].Index != 0 {
		t.Errorf("devices %+v", devices)
	}
}
