package gpu

import (
	"strings"
	"testing"
)

func TestModelLabelSuitsSelectors(t *testing.T) {
	for models, want := range map[string]string{
		"":                            "",
		"NVIDIA H100 80GB HBM3":       "NVIDIA-H100-80GB-HBM3",
		"|GRID A100D-80C (vGPU, 2)|":  "GRID-A100D-80C-vGPU-2", // A lost GPU has no model.
		"Tesla T4|Tesla T4":           "Tesla-T4",
		"Tesla T4|NVIDIA L4|Tesla T4": "mixed",
	} {
		var devices []Device
		for model := range strings.SplitSeq(models, "|") {
			devices = append(devices, Device{Model: model})
		}
		if got := ModelLabel(devices); got != want {
			t.Errorf("%q gives %q, want %q", models, got, want)
		}
	}
}
