package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/internal/spec/naming"
	"github.com/muster/muster/internal/spec/yamlfile"
	"github.com/muster/muster/internal/wording"
)

// MaxBundles is the most bundles that one group may have.
const MaxBundles = 65_536

const (
	maxPriority = 1_000_000_000
	maxApart    = 64
	// maxRanks bounds the ranks of all roles, which may share bundles.
	maxRanks = 16 * MaxBundles
)

// ErrInvalid matches every error about a malformed request, node, name or file.
var ErrInvalid = yamlfile.ErrInvalid

// A Request asks for a group of bundles, to be placed whole or not at all.
type Request struct {
	// Name is optional.
	Name string
	// Namespace is where the name lives. If it is empty, the client's is used.
	Namespace string
	Strategy  Strategy
	// Bundles holds the resources of each bundle. A bundle lies on one node.
	Bundles []Resources
	// Selectors is empty, or holds one Selector for each bundle.
	Selectors []Selector
	// Topology keeps bundles together in a node, a rack or a larger domain.
	Topology []Domain
	// Apart lists sets of bundles, by index. Each set is spread over as many nodes
	// as possible, and Strategy is for the other bundles. It may not be strict.
	Apart [][]int
	// Priority orders the queue: the highest first, and then the oldest.
	Priority int
	// Preemptible lets a group of a higher priority take this one's place.
	Preemptible bool
	// Roles names the bundles of each role's ranks. They do not affect placement.
	Roles []Role
}

// A Role is a list of ranks. Several roles may share a bundle.
type Role struct {
	Name string
	// Bundles holds the index of each rank's bundle.
	Bundles []int
	// NodeRanks is empty, or holds the logical node of each rank.
	NodeRanks []int
}

// Validate checks that the request is well formed, which does not mean that it
// fits any cluster. The error matches ErrInvalid.
func (r Request) Validate() error {
	if r.Name != "" {
		if err := naming.Check(r.Name); err != nil {
			return yamlfile.At(err, "name")
		}
	}
	if r.Namespace != "" {
		if err := naming.CheckWord("namespace", r.Namespace); err != nil {
			return yamlfile.At(err, "namespace")
		}
	}
	if r.Priority < -maxPriority || r.Priority > maxPriority {
		return yamlfile.At(yamlfile.Invalidf("priority is %d; it must be from -1,000,000,000 to 1,000,000,000", r.Priority), "priority")
	}
	if err := r.Strategy.validate(); err != nil {
		return yamlfile.At(err, "strategy")
	}
	if err := checkBundles(r.Bundles); err != nil {
		return yamlfile.At(err, "bundles")
	}
	return cmp.Or(yamlfile.At(r.checkSelectors(), "bundle_label_selector"), yamlfile.At(r.checkTopology(), "topology"), r.checkApart(), r.checkRoles())
}

func (r Request) checkApart() error {
	if len(r.Apart) == 0 {
		return nil
	} else if r.Strategy.strict() {
		return yamlfile.At(yamlfile.Invalidf("the strategy %s is for all bundles, so none can be spread apart from it; use PACK or SPREAD", r.Strategy), "strategy")
	}
	if len(r.Apart) > maxApart {
		return yamlfile.Invalidf("%d sets of bundles are to be spread apart, such as groups of CPU processes; the limit is %d", len(r.Apart), maxApart)
	}
	seen := make([]bool, len(r.Bundles))
	for _, set := range r.Apart {
		for _, bundle := range set {
			if bundle < 0 || bundle >= len(seen) || seen[bundle] {
				return yamlfile.Invalidf("bundle %d cannot be spread apart: it is listed twice, or is not among the request's %d", bundle, len(seen))
			}
			seen[bundle] = true
		}
	}
	return nil
}

func (r Request) checkRoles() error {
	names, ranks := map[string]bool{}, 0
	for _, role := range r.Roles {
		ranks += len(role.Bundles)
		switch err := naming.CheckWord("role name", role.Name); {
		case err != nil:
			return err
		case names[role.Name]:
			return yamlfile.Invalidf("two roles are named %q", role.Name)
		case len(role.Bundles) == 0 || slices.Min(role.Bundles) < 0 || slices.Max(role.Bundles) >= len(r.Bundles):
			return yamlfile.Invalidf("role %q needs ranks, each in one of the request's %s", role.Name, wording.Count(len(r.Bundles), "bundle"))
		case len(role.NodeRanks) != 0 && (len(role.NodeRanks) != len(role.Bundles) || slices.Min(role.NodeRanks) < 0):
			return yamlfile.Invalidf("role %q needs a node rank of 0 or more for each of its ranks, or for none", role.Name)
		case ranks > maxRanks:
			return yamlfile.Invalidf("the roles have more than the limit of 1,048,576 ranks in all")
		}
		names[role.Name] = true
	}
	return nil
}

func checkBundles(bundles []Resources) error {
	if len(bundles) > MaxBundles {
		return yamlfile.Invalidf("the request has %d bundles; the limit is 65,536", len(bundles))
	}
	if len(bundles) == 0 {
		return yamlfile.Invalidf("the request has no bundles; give at least one, as in bundles: [{GPU: 1}]")
	}
	for i, bundle := range bundles {
		if i > 0 && maps.Equal(bundle, bundles[i-1]) {
			continue
		}
		if err := bundle.Validate(); err != nil {
			return yamlfile.In(fmt.Sprintf("bundle %d", i), err, i)
		}
	}
	return nil
}

func (r Request) checkSelectors() error {
	if len(r.Selectors) != 0 && len(r.Selectors) != len(r.Bundles) {
		return yamlfile.Invalidf("the request has %s and %s; give one selector for each bundle, with {} for any node",
			wording.Count(len(r.Bundles), "bundle"), wording.Count(len(r.Selectors), "label selector"))
	}
	for i, selector := range r.Selectors {
		if err := selector.Validate(); err != nil {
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
