package job

import (
	"slices"

	"github.com/muster/muster/internal/spec/placefile"
	"github.com/muster/muster/internal/spec/yamlfile"
	"github.com/muster/muster/placement"
)

// A block is what a job's device groups reserve. It is empty for a job that has none.
type block struct {
	request placement.Request
	bundles map[string][]int // Those of each role that it names.
}

func (s Spec) block(positions map[string]int) (block, error) {
	if s.DeviceGroups == nil {
		return block{}, nil
	}
	request, err := s.DeviceGroups.Request(s.Strategy)
	if err != nil {
		return block{}, yamlfile.At(err, placefile.DeviceGroups)
	}
	b := block{request: request, bundles: map[string][]int{}}
	for _, role := range request.Roles {
		b.bundles[role.Name] = role.Bundles
	}
	// Without this check, a misspelt role would run on a CPU while its GPUs stood idle.
	for _, group := range s.DeviceGroups.Groups {
		for i, name := range group.Workers {
			if _, known := positions[name]; !known {
				return block{}, yamlfile.At(yamlfile.Invalidf("device group %s names the worker %q, which is not among the roles; %s",
					yamlfile.Quote(group.Name), name, yamlfile.Suggest(name, s.roleNames(), "roles")), placefile.DeviceGroups, group.Name, "workers", i)
			}
		}
	}
	return b, nil
}

// place puts a role that the block names on its ranks.
func (b block) place(r *resolved) error {
	r.bundles = b.bundles[r.Name]
	has := b.request.Bundles[r.bundles[0]]
	if r.ColocateWith != "" && !slices.Equal(b.bundles[r.ColocateWith], r.bundles) {
		return invalid("colocate_with", "device_groups places it, so it cannot be colocated with %q; list both in the workers of one device group", r.ColocateWith)
	}
	if r.Workers != 0 && r.Workers != len(r.bundles) {
		return invalid("workers", "workers is %d, but device_groups gives it %d ranks; leave workers out", r.Workers, len(r.bundles))
	}
	r.Workers = len(r.bundles)
	if resource, found := r.inherit(has); found {
		return yamlfile.At(yamlfile.Invalidf("it asks for %v, but device_groups gives each of its ranks %v; leave resources out, and set cpus_per_rank in its device group for more CPUs",
			placement.Resources{resource: r.Resources[resource]}, has), "resources", resource)
	}
	return nil
}
