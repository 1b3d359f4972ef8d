package driver

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/machine/gpu"
)

func indices(devices []card) (list []int) {
	for _, d := range devices {
		list = append(list, d.Index)
	}
	return list
}

// wantError checks that err says want, or is nil if want is empty.
func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("error = %v, want %q", err, want)
	}
}

func TestVisibleDevices(t *testing.T) {
	cards := []card{
		{Device: gpu.Device{Index: 0, UUID: "GPU-8932f937"}},
		{Device: gpu.Device{Index: 1, UUID: "GPU-89ffffff"}},
		{Device: gpu.Device{Index: 2, UUID: "GPU-c12f20bd"}},
		{Device: gpu.Device{Index: 3, Fault: "not ours"}, forbidden: true},
	}
	for _, c := range []struct {
		visible string
		want    []int
		problem string
	}{
		{"", nil, ""},
		{"-1", nil, ""},
		{"2,1", []int{1, 2}, ""},
		{"0, 2,", []int{0, 2}, ""},
		{"0,2,-1,1", []int{0, 2}, ""},
		{"GPU-c12f20bd,GPU-893", []int{0, 2}, ""},
		{"3,2", []int{2}, "GPU 3 is left out: not ours"},
		{"1,4,0", []int{1}, `from "4" on: this machine has 4 GPUs`},
		{"GPU-c,GPU-89,GPU-893", []int{2}, "2 GPUs have a UUID"},
		{"GPU-0", nil, "0 GPUs have a UUID"},
		{"all", nil, "neither an index nor a UUID"},
		{"MIG-8932f937", nil, "MIG instance"},
		{"0,1,0", nil, "names GPU 0 twice"},
	} {
		t.Run(c.visible, func(t *testing.T) {
			devices, err := offered(cards, &c.visible)
			if got := indices(devices); !slices.Equal(got, c.want) {
				t.Errorf("devices = %v, want %v", got, c.want)
			}
			wantError(t, err, c.problem)
		})
	}
}

func TestHidingEveryGPUNeedsNoDriver(t *testing.T) {
	if machine, err := Discover(Config{Visible: new("")}); machine.GPUs != nil || err != nil {
		t.Errorf("Discover = %v, %v", machine.GPUs, err)
	}
}
