package placement

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/muster/muster/internal/spec/accelerator"
	"github.com/muster/muster/internal/spec/naming"
	"github.com/muster/muster/internal/spec/placefile"
	"github.com/muster/muster/internal/spec/yamlfile"
)

// The resources that Muster measures itself. Any other name is a custom resource.
const (
	CPU    = "CPU"
	GPU    = "GPU"
	Memory = "memory" // In bytes.
)

// builtIn is in the order in which resources are shown.
var builtIn = []string{GPU, CPU, Memory}

// properNames are the resources whose names have one right spelling.
var properNames = append([]string{CPU, Memory}, accelerator.Names...)

// Resources gives an amount for each resource's name. Amounts are rounded down
// to a step of 0.0001, and memory to a byte.
type Resources map[string]float64

// Repeat returns n bundles, each its own copy of r. It returns none if n is not positive.
func Repeat(n int, r Resources) []Resources {
	bundles := make([]Resources, max(n, 0))
	for i := range bundles {
		bundles[i] = maps.Clone(r)
	}
	return bundles
}

// String returns the amounts as in "GPU 2, CPU 8, memory 16 GiB", with custom
// resources last, by name.
func (r Resources) String() string {
	if len(r) == 0 {
		return "nothing"
	}
	var parts []string
	for _, resource := range resourceNames(r) {
		parts = append(parts, resource+" "+figure(resource, r[resource]))
	}
	return strings.Join(parts, ", ")
}

// Validate checks r as one bundle: it asks for something, each amount is 0 or
// at least 0.0001, and above one GPU it asks for whole GPUs. The error matches ErrInvalid.
func (r Resources) Validate() error {
	if err := r.checkAmounts(); err != nil {
		return err
	}
	if err := r.checkDevices(); err != nil {
		return err
	}
	for _, value := range r {
		if value > 0 {
			return nil
		}
	}
	return yamlfile.Invalidf("it asks for nothing; give at least one amount above 0, such as CPU: 1")
}

func (r Resources) checkDevices() error {
	kind := r.Accelerator()
	for _, other := range accelerator.Names {
		if other != kind && r[other] > 0 {
			return yamlfile.At(yamlfile.Invalidf("it asks for both %s and %s; a bundle holds one kind of accelerator, so use two", kind, other), other)
		}
	}
	if n := r[kind]; n > 1 && n != math.Trunc(n) {
		return yamlfile.At(yamlfile.Invalidf("%s is %v; above one %[1]s, ask for whole %[1]ss (%[3]v or %v)", kind, n, math.Floor(n), math.Ceil(n)), kind)
	}
	return nil
}

func (r Resources) checkAmounts() error {
	for _, resource := range resourceNames(r) {
		if err := naming.CheckWord("resource name", resource); err != nil {
			return yamlfile.At(err, resource)
		}
		if proper := properName(resource); proper != resource {
			return yamlfile.At(yamlfile.Invalidf("the resource %q must be spelt %q", resource, proper), resource)
		}
		if err := checkAmount(resource, r[resource]); err != nil {
			return yamlfile.At(err, resource)
		}
	}
	return nil
}

func checkAmount(resource string, value float64) error {
	var rule string
	switch {
	case math.IsNaN(value) || math.IsInf(value, 0):
		rule = "an amount must be a finite number"
	case value < 0:
		rule = "an amount cannot be negative"
	case resource == Memory && value > 0 && value < 1:
		rule = "it counts bytes, so give a unit, as in 0.5Gi"
	case value > 0 && value < smallest:
		rule = "the smallest amount is 0.0001"
	case resource == Memory && value > maxMemory:
		rule = "the limit is " + formatMemory(maxMemory)
	case resource != Memory && value > maxAmount:
		rule = "the limit is 1e14"
	default:
		return nil
	}
	return yamlfile.Invalidf("%s is %v; %s", resource, value, rule)
}

// properName returns a built-in resource's own spelling, and other names as they are.
func properName(resource string) string { return placefile.Respell(resource, properNames...) }

// resourceNames returns the keys of m in the order in which they are shown.
func resourceNames[M ~map[string]V, V any](m M) []string {
	position := func(resource string) int {
		if i := slices.Index(builtIn, resource); i >= 0 {
			return i
		}
		return len(builtIn)
	}
	return slices.SortedFunc(maps.Keys(m), func(a, b string) int {
		return cmp.Or(cmp.Compare(position(a), position(b)), cmp.Compare(a, b))
	})
}
