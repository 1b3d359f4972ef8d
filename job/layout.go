package job

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/internal/spec/placefile"
	"github.com/muster/muster/internal/spec/yamlfile"
	"github.com/muster/muster/placement"
)

// maxWorkers is the most workers that a job may have, in all its roles.
const maxWorkers = placement.MaxBundles

// A Layout is a job's reservation, and where each worker runs in it.
type Layout struct {
	Request placement.Request
	// Roles are in the order of the Spec.
	Roles []RoleLayout
}

// A RoleLayout is a role, with its defaults filled in, and its place in the reservation.
type RoleLayout struct {
	Role
	// Bundles holds the index of each rank's bundle.
	Bundles []int
}

// Validate checks the job without touching the file system. The error matches
// placement.ErrInvalid.
func (s Spec) Validate() error {
	_, err := s.Layout()
	return err
}

// Layout validates the job, fills in its defaults, and gives each worker a
// bundle. The result shares no memory with s.
func (s Spec) Layout() (Layout, error) {
	if err := s.checkFields(); err != nil {
		return Layout{}, err
	}
	positions, err := s.positions()
	if err != nil {
		return Layout{}, err
	}
	placed, err := s.block(positions)
	if err != nil {
		return Layout{}, err
	}
	roles, err := s.resolve(positions, placed)
	if err != nil {
		return Layout{}, err
	}

	request := s.request()
	request.Bundles, request.Apart, request.Roles = placed.request.Bundles, placed.request.Apart, placed.request.Roles
	// The job's own entries come first, so that a message about one gives its position in the file.
	request.Topology = slices.Concat(s.Topology, placed.request.Topology)
	for i := range roles {
		if role := &roles[i]; role.owner == i && role.bundles == nil {
			for range role.Workers {
				role.bundles = append(role.bundles, len(request.Bundles))
				request.Bundles = append(request.Bundles, maps.Clone(role.Resources))
			}
		}
	}
	if selectors := placed.request.Selectors; selectors != nil {
		request.Selectors = slices.Concat(selectors, make([]placement.Selector, len(request.Bundles)-len(selectors)))
	}
	laid := make([]RoleLayout, len(roles))
	for i, role := range roles {
		laid[i] = RoleLayout{Role: role.clone(), Bundles: slices.Clone(roles[role.owner].bundles[:role.Workers])}
		if err := laid[i].constrain(&request); err != nil {
			return Layout{}, role.blame(err)
		}
	}
	if err := request.Validate(); err != nil {
		return Layout{}, err
	}
	return Layout{Request: request, Roles: laid}, nil
}

// request returns the fields that a job hands to its reservation as they are.
func (s Spec) request() placement.Request {
	return placement.Request{Name: s.Name, Namespace: s.Namespace, Strategy: cmp.Or(s.Strategy, placement.Pack), Priority: s.Priority, Preemptible: s.Preemptible}
}

// A resolved role is valid, and has its defaults filled in.
type resolved struct {
	Role
	owner   int   // The position of the role whose bundles it runs in.
	bundles []int // Those of a role that is its own owner.
}

// resolve checks the roles against each other and the limit on workers, before any is given a bundle of its own.
func (s Spec) resolve(positions map[string]int, placed block) ([]resolved, error) {
	if _, err := s.order("after", positions, func(r Role) []string { return r.After }); err != nil {
		return nil, err
	}
	hostsFirst, err := s.order("colocate_with", positions, Role.hosts)
	if err != nil {
		return nil, err
	}
	roles := make([]resolved, len(s.Roles))
	workers, budget := 0, placefile.Budget{}
	for _, i := range hostsFirst {
		role := resolved{Role: s.Roles[i], owner: i}
		if placed.bundles[role.Name] != nil {
			err = placed.place(&role)
		} else if role.ColocateWith != "" {
			err = role.shareWith(roles[positions[role.ColocateWith]])
		}
		if err == nil {
			err = role.fillDefaults()
		}
		if err == nil && role.Workers > maxWorkers-workers {
			err = invalid("workers", "workers is %d, which takes the job past the limit of 65,536 in all", role.Workers)
		}
		if err == nil {
			err = budget.Spend(role.Workers, role.Resources, role.LabelSelector)
		}
		if err != nil {
			return nil, role.blame(err)
		}
		workers += role.Workers
		roles[i] = role
	}
	return roles, nil
}

func (r Role) hosts() []string {
	if r.ColocateWith == "" {
		return nil
	}
	return []string{r.ColocateWith}
}

// shareWith puts r in the bundles of host.
func (r *resolved) shareWith(host resolved) error {
	r.owner = host.owner
	r.Workers = cmp.Or(r.Workers, host.Workers)
	if r.Workers > host.Workers {
		return invalid("workers", "workers is %d, but it shares the bundles of %q, which has only %d", r.Workers, host.Name, host.Workers)
	}
	if resource, found := r.inherit(host.Resources); found {
		return yamlfile.At(yamlfile.Invalidf("it asks for %v, but shares the bundles of %q, which has only %v",
			placement.Resources{resource: r.Resources[resource]}, host.Name, host.Resources), "resources", resource)
	}
	return nil
}

// inherit makes a bundle's resources the role's default, and finds one of which the role asks for more.
func (r *Role) inherit(bundle placement.Resources) (lacking string, found bool) {
	if len(r.Resources) == 0 {
		r.Resources = bundle
	}
	for _, resource := range slices.Sorted(maps.Keys(r.Resources)) {
		if r.Resources[resource] > bundle[resource] {
			return resource, true
		}
	}
	return "", false
}

func (r *Role) fillDefaults() error {
	r.Workers = cmp.Or(r.Workers, 1)
	if len(r.Resources) == 0 {
		r.Resources = placement.Resources{placement.CPU: 1}
	}
	r.VisibleDevices, r.Store = cmp.Or(r.VisibleDevices, InstanceDevices), r.storeHost()
	r.InstanceSize = cmp.Or(r.InstanceSize, r.Workers)
	if r.Workers%r.InstanceSize != 0 {
		return invalid("instance_size", "instance_size is %d, which does not divide the number of workers, %d", r.InstanceSize, r.Workers)
	}
	instances := r.Workers / r.InstanceSize
	r.MinInstances = cmp.Or(r.MinInstances, instances)
	if r.MinInstances > instances {
		return invalid("min_instances", "min_instances is %d, but the role has only %d (workers %d, instance_size %d)", r.MinInstances, instances, r.Workers, r.InstanceSize)
	}
	return nil
}

// storeHost returns Store or its default. A role that sets the store's variables has a rendezvous of its own.
func (r Role) storeHost() StoreHost {
	for _, name := range storeVariables {
		if _, set := r.Env[name]; set {
			return cmp.Or(r.Store, NoStore)
		}
	}
	return cmp.Or(r.Store, NodeStore)
}

func (r Role) clone() Role {
	r.Resources, r.Env = maps.Clone(r.Resources), maps.Clone(r.Env)
	r.LabelSelector, r.Topology = maps.Clone(r.LabelSelector), slices.Clone(r.Topology)
	r.Command, r.Args = slices.Clone(r.Command), slices.Clone(r.Args)
	r.Ports, r.After, r.StoreAllow = slices.Clone(r.Ports), slices.Clone(r.After), slices.Clone(r.StoreAllow)
	return r
}

// blame marks err as being about this role.
func (r Role) blame(err error) error {
	return yamlfile.In(fmt.Sprintf("role %q", r.Name), err, "roles", r.Name)
}

// invalid returns an error about the field of the job file with the given name.
func invalid(field, format string, args ...any) error {
	return yamlfile.At(yamlfile.Invalidf(format, args...), field)
}
