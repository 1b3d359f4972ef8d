package gpu

import (
	"regexp"
	"strings"
)

// unselectable matches what a selector cannot hold, or a shell would need quoted.
var unselectable = regexp.MustCompile(`[^A-Za-z0-9._]+`)

// ModelLabel returns the value of placement.GPUModelLabel for a node with these
// devices, or "" for none. Several models give "mixed": a selector for one of
// them must not match, since its bundle might get another.
func ModelLabel(devices []Device) (label string) {
	for _, device := range devices {
		switch model := strings.Trim(unselectable.ReplaceAllString(device.Model, "-"), "-"); {
		case label == "":
			label = model
		case model != "" && model != label:
			return "mixed"
		}
	}
	return label
}
