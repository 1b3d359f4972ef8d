package placefile

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/internal/spec/yamlfile"
)

// DeviceGroups is the key of ms-swift's block.
const DeviceGroups = "device_groups"

// ErrJobFile is in the refusal of a job file that was given as a request.
var ErrJobFile = errors.New("it is a job file, for `muster job submit`")

// Limits are those of a request or job file.
var Limits = yamlfile.Limits{Bytes: yamlfile.MaxSize, Items: 65_536, TooLong: "this list goes past the limit of 65,536 bundles, ranks or other items"}

// MaxNodesSize is the limit on a nodes file, in bytes. It leaves room for 10,000 nodes with their devices.
const MaxNodesSize = 64 << 20

// Decode reads the top of a file. Beside a device_groups block, an unknown field is
// taken for a training option and passed over, unless it looks as if it were meant for Muster.
func Decode(root yamlfile.Value, fields yamlfile.Fields) error {
	entries, err := root.Entries()
	if err != nil {
		return err
	}
	block, hasBlock := root.Field(DeviceGroups)
	if hasBlock && block.IsNull() {
		return block.Errorf("device_groups is empty; indent nproc_per_node and the groups under it")
	}
	known := slices.Sorted(maps.Keys(fields))
	for _, entry := range entries {
		if fields[entry.Key] != nil {
			continue
		}
		// This comes first even without a block, since a misspelt block makes every training option unknown.
		if i := slices.IndexFunc(known, func(name string) bool { return yamlfile.IsTypo(entry.Key, name) }); i >= 0 {
			return entry.Errorf("unknown field %s; did you mean %q?", yamlfile.Quote(entry.Key), known[i])
		}
		if hasBlock {
			if err := checkOption(entry); err != nil {
				return err
			}
		}
	}
	if hasBlock {
		return root.DecodeKnown(fields)
	}
	return root.Decode(fields)
}

// checkOption refuses what has slipped out of a block or a role, and would change the placement if it were read.
func checkOption(entry yamlfile.Entry) error {
	has := func(key string) bool {
		_, found := entry.Field(key)
		return found
	}
	switch {
	case has("ranks") && (has("device") || has("workers")):
		return entry.Errorf("%s looks like a device group, but is outside device_groups; indent it", entry.Name())
	case has("command") || has("binary"):
		return entry.Errorf("%s looks like a job's role, but is outside roles; indent it", entry.Name())
	case yamlfile.IsTypo(entry.Key, "cpus_per_rank"), strings.HasSuffix(entry.Key, "label_selector"):
		return entry.Errorf("%s has no effect here; give cpus_per_rank or label_selector in a device group", entry.Name())
	}
	return nil
}
