package rdmabackend

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/internal/machine/gpu/sysfs"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

// An unavailableError says why a machine cannot use rdma, and the cure.
type unavailableError struct{ error }

func (e unavailableError) Unwrap() []error { return []error{e.error, errors.ErrUnsupported} }

func unavailable(format string, args ...any) error {
	return unavailableError{fmt.Errorf(format, args...)}
}

// A machine is what the choice of devices depends on.
type machine struct {
	devices []verbs.Listing
	locate  func(device string) sysfs.NIC
	// gpu returns where the GPU of the options is, if that can be known.
	gpu func() (sysfs.Place, bool)
}

// tiers returns the devices that may serve, in groups of equal merit, best first.
// The first group that has a usable port is the one to use.
func (m machine) tiers(s *settings, automatic bool) ([][]string, error) {
	var all, capable []string
	for _, d := range m.devices {
		if all = append(all, d.Name); d.InfiniBand {
			capable = append(capable, d.Name)
		}
	}
	slices.SortFunc(capable, sysfs.CompareNames)
	switch {
	case len(all) == 0:
		return nil, unavailable("no RDMA device: load the NIC's driver and ib_uverbs, install ibverbs-providers, and give a container /dev/infiniband")
	case len(capable) == 0:
		return nil, unavailable("no RDMA device speaks InfiniBand or RoCE (there is %s): use tcp", strings.Join(all, ", "))
	}
	if len(s.named) > 0 {
		named := slices.SortedFunc(maps.Keys(s.named), sysfs.CompareNames)
		for _, name := range named {
			if !slices.Contains(capable, name) {
				return nil, fmt.Errorf("rdma: %s names %s, but the InfiniBand and RoCE devices here are %s", s.namedBy, name, strings.Join(capable, ", "))
			}
		}
		if len(s.NICs) > 0 {
			return [][]string{named}, nil
		}
		return m.byNearness(s, named), nil
	}
	var hardware, software []string
	for _, name := range capable {
		if m.locate(name).Software() {
			software = append(software, name)
		} else {
			hardware = append(hardware, name)
		}
	}
	if !automatic {
		return append(m.byNearness(s, hardware), m.byNearness(s, software)...), nil
	}
	if len(hardware) == 0 {
		return nil, unavailable("the only RDMA devices are software (%s), which is slower than tcp: name them in %s to use them", strings.Join(software, ", "), nicsVariable)
	}
	return m.byNearness(s, hardware), nil
}

func (m machine) byNearness(s *settings, names []string) (tiers [][]string) {
	distance := func(name string) int {
		if slices.Contains(s.Nearest, name) {
			return 0
		}
		return 1
	}
	// Asking for the GPU starts CUDA, so that is left undone where there is no choice.
	if len(s.Nearest) == 0 && s.GPU != nil && len(names) > 1 {
		if gpu, known := m.gpu(); known {
			distance = func(name string) int { return sysfs.Distance(gpu, m.locate(name).Place) }
		}
	}
	byDistance := map[int][]string{}
	for _, name := range names {
		d := distance(name)
		byDistance[d] = append(byDistance[d], name)
	}
	for _, d := range slices.Sorted(maps.Keys(byDistance)) {
		tiers = append(tiers, byDistance[d])
	}
	return tiers
}
