package placement

import (
	"fmt"

	"github.com/muster/muster/internal/spec/placefile"
	"github.com/muster/muster/internal/spec/yamlfile"
)

// ParseRequest reads and validates a request file, in YAML or JSON, with the
// fields name, strategy, bundles, bundle_label_selector, topology, namespace,
// priority and preemptible. In place of bundles it may have what [ParseDeviceGroups] reads.
// The file's name is used only in messages. The error gives the line, and matches ErrInvalid.
func ParseRequest(file string, data []byte) (Request, error) {
	root, err := yamlfile.Parse(file, data, placefile.Limits)
	if err != nil {
		return Request{}, err
	}
	if isBareBlock(root) {
		groups, err := readDeviceGroups(root)
		if err != nil {
			return Request{}, err
		}
		return groups.Request(Pack)
	}
	if roles, found := root.Field("roles"); found {
		return Request{}, fmt.Errorf("%w, so %w", roles.Errorf("the file has roles"), placefile.ErrJobFile)
	}
	req := Request{Strategy: Pack}
	var groups DeviceGroups
	err = placefile.Decode(root, yamlfile.Fields{
		"name":                  yamlfile.Into(&req.Name, yamlfile.Value.Text),
		"namespace":             yamlfile.Into(&req.Namespace, yamlfile.Value.Text),
		"priority":              yamlfile.Into(&req.Priority, yamlfile.Value.Int),
		"preemptible":           yamlfile.Into(&req.Preemptible, yamlfile.Value.Bool),
		"strategy":              yamlfile.Into(&req.Strategy, yamlfile.Parsed(ParseStrategy)),
		"bundles":               yamlfile.ListInto(&req.Bundles, "bundle", readResources),
		"bundle_label_selector": yamlfile.ListInto(&req.Selectors, "label selector", placefile.Selector[Selector]),
		"topology":              yamlfile.Into(&req.Topology, placefile.Topology[Domain]),
		placefile.DeviceGroups:  yamlfile.Into(&groups, readDeviceGroups),
	})
	if err == nil && len(groups.Groups) > 0 {
		err = root.Locate(req.takeBundles(groups))
	}
	if err == nil {
		err = root.Locate(req.Validate())
	}
	if err != nil {
		return Request{}, err
	}
	return req, nil
}

func (r *Request) takeBundles(groups DeviceGroups) error {
	if len(r.Bundles) > 0 {
		return yamlfile.At(yamlfile.Invalidf("the file has both bundles and device_groups; keep one"), "bundles")
	} else if len(r.Selectors) > 0 {
		return yamlfile.At(yamlfile.Invalidf("bundle_label_selector goes with bundles; give a device group a label_selector instead"), "bundle_label_selector")
	}
	block, err := groups.Request(r.Strategy)
	// The file's entries stay first, so that a message about one gives its own position.
	r.Bundles, r.Selectors, r.Topology, r.Apart, r.Roles = block.Bundles, block.Selectors, append(r.Topology, block.Topology...), block.Apart, block.Roles
	return yamlfile.At(err, "strategy") // The groups were checked as they were read.
}

func readResources(v yamlfile.Value) (Resources, error) {
	return placefile.Resources(v, ParseMemory)
}
