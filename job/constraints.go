package job

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/internal/spec/naming"
	"github.com/muster/muster/internal/spec/yamlfile"
	"github.com/muster/muster/placement"
)

// maxEntries is as in a request, which is checked only when all of its entries are made.
const maxEntries = 8

// constrain adds the role's selector and topology to the bundles that it runs in.
func (r RoleLayout) constrain(request *placement.Request) error {
	if err := r.addSelector(request); err != nil {
		return err
	}
	covered := 0
	for i, entry := range r.Topology {
		domain, err := r.domain(entry, request.Strategy)
		if covered += domain.To - domain.From; err == nil && covered > maxEntries*r.Workers {
			err = yamlfile.Invalidf("the limit is %d entries for each worker", maxEntries)
		}
		if err != nil {
			return yamlfile.In(fmt.Sprintf("topology entry %d", i), err, "topology", i)
		}
		request.Topology = append(request.Topology, domain)
	}
	return nil
}

func (r RoleLayout) addSelector(request *placement.Request) error {
	if len(r.LabelSelector) > 0 && request.Selectors == nil {
		request.Selectors = make([]placement.Selector, len(request.Bundles))
	}
	for _, key := range slices.Sorted(maps.Keys(r.LabelSelector)) {
		form := r.LabelSelector[key]
		for _, bundle := range r.Bundles {
			if request.Selectors[bundle] == nil {
				request.Selectors[bundle] = placement.Selector{}
			} else if other, taken := request.Selectors[bundle][key]; taken && other != form {
				return yamlfile.At(yamlfile.Invalidf("it selects %s: %q, but shares bundles that select %[1]s: %[3]q; give one selector that suits both", key, form, other), "label_selector", key)
			}
			request.Selectors[bundle][key] = form
		}
	}
	return nil
}

// domain turns an entry about the role's ranks into one about the job's bundles.
func (r RoleLayout) domain(d placement.Domain, strategy placement.Strategy) (placement.Domain, error) {
	from, to := d.From, cmp.Or(d.To, r.Workers)
	if from < 0 || from >= to || to > r.Workers {
		return d, yamlfile.Invalidf("it is about the ranks from %d up to %d, and the role has %d", from, to, r.Workers)
	}
	if size := r.InstanceSize; d.Every == 0 && from/size != (to-1)/size {
		if from%size != 0 || to%size != 0 {
			return d, yamlfile.Invalidf("the ranks from %d up to %d cut through instances of %d; give whole instances, or every", from, to, size)
		}
		d.Every = size
	}
	d.Every, d.From, d.To = cmp.Or(d.Every, to-from), r.Bundles[from], r.Bundles[from]+to-from
	switch {
	case d.Every < 0 || (to-from)%d.Every != 0:
		return d, invalid("every", "every is %d, which does not divide %d ranks into runs", d.Every, to-from)
	case d.Level == placement.NodeLevel && !d.Preferred && d.Every > 1 && strategy == placement.StrictSpread:
		return d, yamlfile.Invalidf("it keeps %d ranks on one node, which STRICT_SPREAD forbids; use SPREAD", d.Every)
	}
	for i, bundle := range r.Bundles[from:to] {
		if bundle != d.From+i {
			return d, yamlfile.Invalidf("the role's ranks in device_groups are out of order, or have another group's between them; list them as one ascending run")
		}
	}
	return d, yamlfile.In("level", naming.Check(d.Level))
}
