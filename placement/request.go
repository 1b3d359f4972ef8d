package placement

import (
	"fmt"

	"github.com/muster/muster/internal/yamlfile"
)

// MaxBundles is the most bundles that one group may have.
const MaxBundles = 65_536

// ErrInvalid matches every error about a malformed request, node, name or file.
var ErrInvalid = yamlfile.ErrInvalid

// A Request asks for a group of bundles, to be placed whole or not at all.
type Request struct {
	// Name is optional.
	Name     string
	Strategy Strategy
	// Bundles holds the resources of each bundle. A bundle lies on one node.
	Bundles []Resources
	// Selectors is empty, or holds one Selector for each bundle.
	Selectors []Selector
}

// Validate checks that the request is well formed, which does not mean that it
// fits any cluster. The error matches ErrInvalid.
func (r Request) Validate() error {
	if r.Name != "" {
		if err := CheckName(r.Name); err != nil {
			return yamlfile.At(err, "name")
		}
	}
	if err := r.Strategy.validate(); err != nil {
		return yamlfile.At(err, "strategy")
	}
	if err := checkBundles(r.Bundles); err != nil {
		return yamlfile.At(err, "bundles")
	}
	return yamlfile.At(r.checkSelectors(), "bundle_label_selector")
}

func checkBundles(bundles []Resources) error {
	if len(bundles) > MaxBundles {
		return yamlfile.Invalidf("the request has %d bundles; the limit is 65,536", len(bundles))
	}
	if len(bundles) == 0 {
		return yamlfile.Invalidf("the request has no bundles; give at least one, as in bundles: [{GPU: 1}]")
	}
	for i, bundle := range bundles {
		if err := bundle.Validate(); err != nil {
			return yamlfile.In(fmt.Sprintf("bundle %d", i), err, i)
		}
	}
	return nil
}

func (r Request) checkSelectors() error {
	if len(r.Selectors) != 0 && len(r.Selectors) != len(r.Bundles) {
		return yamlfile.Invalidf("the request has %s and %s; give one selector for each bundle, with {} for any node",
			plural(len(r.Bundles), "bundle"), plural(len(r.Selectors), "label selector"))
	}
	for i, selector := range r.Selectors {
		if _, err := selector.parse(); err != nil {
			return yamlfile.In(fmt.Sprintf("bundle %d", i), err, i)
		}
	}
	return nil
}

func (r Request) selector(bundle int) Selector {
	if len(r.Selectors) == 0 {
		return nil
	}
	return r.Selectors[bundle]
}
