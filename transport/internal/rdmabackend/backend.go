package rdmabackend

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/machine/gpu/sysfs"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/route"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

// A backend is the NICs of one endpoint. They are chosen once, since memory is registered with each.
type backend struct {
	settings
	// automatic says that nobody asked for rdma, so it must not fail what another back end could do.
	automatic bool
	log       *zap.Logger
	nics      []*nic
	ports     []route.Place
}

func newBackend(options Options, automatic bool, log *zap.Logger) (*backend, error) {
	s, err := resolve(options, os.Getenv)
	if err != nil {
		return nil, err
	}
	devices, err := verbs.List()
	if err != nil {
		return nil, unavailable("%w", err)
	}
	b := &backend{settings: s, automatic: automatic, log: cmp.Or(log, zap.NewNop())}
	tiers, err := machine{devices: devices, locate: root.NIC, gpu: b.locateGPU}.tiers(&s, automatic)
	if err != nil {
		return nil, err
	}
	if limit, limited := memlockLimit(); automatic && limited && limit < enoughMemlock {
		return nil, unavailable("the memlock limit of %d KiB is too small to register caches and weights: %s", limit>>10, memlockCure)
	}
	if err := b.openFirstUsable(tiers); err != nil {
		b.Close()
		return nil, err
	}
	if root.NIC(b.nics[0].name).Software() {
		b.QueuePairs = cmp.Or(b.QueuePairs, 1)
	}
	b.QueuePairs = cmp.Or(b.QueuePairs, defaultQueuePairs)
	return b, nil
}

const root sysfs.Root = "/sys"

func (b *backend) locateGPU() (sysfs.Place, bool) {
	gpu, err := cuda.Open(*b.GPU)
	if err != nil {
		b.log.Warn("rdma cannot tell which NICs are nearest to the GPU, and uses all", zap.Error(err))
		return sysfs.Place{}, false
	}
	return root.PCI(gpu.BusID()), true
}

func (b *backend) openFirstUsable(tiers [][]string) error {
	var unusable []error
	for _, tier := range tiers {
		for _, name := range tier {
			n, err := openNIC(name)
			if err != nil {
				unusable = append(unusable, err)
				continue
			}
			why, err := b.adopt(n)
			if err != nil {
				return err
			}
			unusable = append(unusable, why...)
		}
		if ports, _ := b.offers(); len(ports) > 0 {
			b.log.Info("rdma uses " + route.Describe(ports))
			if len(unusable) > 0 {
				b.log.Info("rdma passes over: " + joined(unusable))
			}
			return nil
		}
		b.Close()
	}
	return unavailable("no usable RDMA port: %s", joined(unusable))
}

// adopt keeps a device if it has a port to use, and returns why others are of no use now.
// A device that the options name is kept in any case, for links made once it is up.
func (b *backend) adopt(n *nic) (unusable []error, mistake error) {
	b.nics = append(b.nics, n)
	if port := slices.Max(append([]int{0}, b.named[n.name]...)); port > n.Ports {
		return nil, fmt.Errorf("rdma: %s names port %d of %s, which has %d", b.namedBy, port, n.name, n.Ports)
	}
	before, local := len(b.ports), localAddresses()
	for number := 1; number <= n.Ports; number++ {
		if !b.wants(n.name, number) {
			continue
		}
		place := route.Place{NIC: len(b.nics) - 1, Device: n.name, Number: number}
		port, err := b.offer(place, local)
		if err != nil {
			unusable = append(unusable, err)
		} else if port.Addresses[0].Family != route.InfiniBand && b.ServiceLevel > 7 {
			return nil, fmt.Errorf("rdma: ServiceLevel is %d; want 0 to 7, since %s is RoCE", b.ServiceLevel, place)
		}
		if err == nil || len(b.NICs) > 0 {
			b.ports = append(b.ports, place)
		}
	}
	if len(b.ports) == before {
		b.nics = b.nics[:len(b.nics)-1]
		n.close()
	}
	return unusable, nil
}

// offers returns the ports that are usable now, and why the others are not.
func (b *backend) offers() (ports []route.Port, unusable []error) {
	local := localAddresses()
	for _, place := range b.ports {
		if port, err := b.offer(place, local); err != nil {
			unusable = append(unusable, err)
		} else {
			ports = append(ports, port)
		}
	}
	return ports, unusable
}

// offer asks the device afresh, since LIDs and the indices of GIDs change when a link goes down.
func (b *backend) offer(place route.Place, local []netip.Prefix) (route.Port, error) {
	n := b.nics[place.NIC]
	state, err := n.Port(place.Number)
	if err != nil {
		return route.Port{}, fmt.Errorf("port %s: %w", place, err)
	}
	return route.Offer(place, state, route.Rules{GIDIndex: b.GIDIndex, MTU: b.MTU, Reads: min(n.Reads, 255), Local: local})
}

func localAddresses() (local []netip.Prefix) {
	addresses, _ := net.InterfaceAddrs() // Without them, every GID counts as ours and no subnet is known.
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			local = append(local, prefix)
		}
	}
	return local
}

// joined puts errors on one line.
func joined(errs []error) string {
	return strings.ReplaceAll(fmt.Sprint(errors.Join(errs...)), "\n", "; ")
}

func (*backend) Name() string { return "rdma" }

func (b *backend) Close() {
	for _, n := range b.nics {
		n.close()
	}
	b.nics, b.ports = nil, nil
}
