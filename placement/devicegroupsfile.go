package placement

import (
	"strings"

	"github.com/muster/muster/internal/spec/placefile"
	"github.com/muster/muster/internal/spec/yamlfile"
)

// ParseDeviceGroups reads and validates ms-swift's device_groups block. The data is a YAML or JSON
// file that has the block among other options, which are ignored, or else the block alone, such as
// the JSON string of swift's --device_groups. The file's name is used only in messages.
// The error gives the line, and matches ErrInvalid.
func ParseDeviceGroups(file string, data []byte) (DeviceGroups, error) {
	root, err := yamlfile.Parse(file, data, placefile.Limits)
	if err != nil {
		return DeviceGroups{}, err
	} else if isBareBlock(root) {
		return readDeviceGroups(root)
	}
	block, found := root.Field(placefile.DeviceGroups)
	if found {
		return readDeviceGroups(block)
	}
	entries, err := root.Entries()
	if err != nil {
		return DeviceGroups{}, err
	}
	for _, entry := range entries {
		if yamlfile.IsTypo(entry.Key, placefile.DeviceGroups) {
			return DeviceGroups{}, entry.Errorf(`unknown field %s; did you mean "device_groups"?`, yamlfile.Quote(entry.Key))
		}
	}
	return DeviceGroups{}, root.Errorf("the file has no device_groups")
}

// isBareBlock reports whether a file is the inside of a block: it has a device group at its top, and no key that says otherwise.
func isBareBlock(root yamlfile.Value) (bare bool) {
	entries, _ := root.Entries() // Whoever reads the file next meets the error.
	for _, entry := range entries {
		if entry.Key == placefile.DeviceGroups || entry.Key == "bundles" || entry.Key == "roles" {
			return false
		}
		_, hasRanks := entry.Field("ranks")
		bare = bare || hasRanks
	}
	return bare
}

func readDeviceGroups(v yamlfile.Value) (DeviceGroups, error) {
	v, err := v.Embedded(placefile.Limits)
	if err != nil {
		return DeviceGroups{}, err
	}
	entries, err := v.Entries()
	if err != nil {
		return DeviceGroups{}, err
	}
	var d DeviceGroups
	settings := yamlfile.Fields{
		"nproc_per_node": yamlfile.Into(&d.ProcsPerNode, yamlfile.Value.Int),
		"cpus_per_rank":  yamlfile.Into(&d.CPUsPerRank, readCPUsPerRank),
		"nnodes":         func(yamlfile.Value) error { return nil }, // It follows from the ranks.
	}
	if err := v.DecodeKnown(settings); err != nil {
		return DeviceGroups{}, err
	}
	room := MaxBundles
	for _, entry := range entries {
		if settings[entry.Key] != nil {
			continue
		} else if entry.IsScalar() || entry.IsList() {
			return DeviceGroups{}, notAGroup(entry)
		}
		group, err := readDeviceGroup(entry, room)
		if err != nil {
			return DeviceGroups{}, err
		}
		d.Groups, room = append(d.Groups, group), room-len(group.Ranks)
	}
	if _, err := d.number(); err != nil {
		return DeviceGroups{}, v.Locate(err)
	}
	return d, nil
}

func notAGroup(entry yamlfile.Entry) error {
	if nearest, ok := yamlfile.Nearest(entry.Key, []string{"nproc_per_node", "nnodes", "cpus_per_rank"}); ok && entry.Key != "ranks" && !entry.IsNull() {
		return entry.Errorf("unknown field %s; did you mean %q?", yamlfile.Quote(entry.Key), nearest)
	}
	return entry.Named("device group " + yamlfile.Quote(entry.Key)).Mismatch("a mapping, with device, ranks and workers indented under its name")
}

// readDeviceGroup reads a group that may list no more ranks than there is room for.
func readDeviceGroup(v yamlfile.Entry, room int) (DeviceGroup, error) {
	g := DeviceGroup{Name: v.Key}
	entries, err := v.Entries()
	if err != nil {
		return g, err
	}
	for _, entry := range entries {
		// Inside braces, YAML ends an unquoted range(0, 4) or 0,1 at the comma.
		if entry.IsBlank() && strings.IndexAny(entry.Key, "-0123456789") == 0 {
			return g, entry.Errorf(`ranks is cut at a comma; put it in quotes, as in "list(range(0, 4))"`)
		}
	}
	err = v.Decode(yamlfile.Fields{
		"device":         yamlfile.Into(&g.Device, yamlfile.Value.Text),
		"workers":        yamlfile.Into(&g.Workers, yamlfile.Value.Texts),
		"cpus_per_rank":  yamlfile.Into(&g.CPUsPerRank, readCPUsPerRank),
		"label_selector": yamlfile.Into(&g.Selector, placefile.Selector[Selector]),
		"ranks": func(v yamlfile.Value) (err error) {
			g.Count, g.Ranks, err = placefile.Ranks(v, room)
			return err
		},
	})
	return g, err
}

// readCPUsPerRank refuses 0, which in a DeviceGroup would ask for the default.
func readCPUsPerRank(v yamlfile.Value) (float64, error) {
	cpus, err := v.Number()
	if err == nil && cpus == 0 {
		err = v.Mismatch("at least 0.0001, or left out for the default")
	}
	return cpus, err
}
