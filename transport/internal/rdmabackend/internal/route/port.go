// Package route chooses how ports reach each other: their GIDs, their MTU, and
// which of one end's ports are paired with which of the other's. It is pure logic.
package route

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

// A Family is a kind of address. Only two of one kind reach each other.
type Family uint8

// The families, best first.
const (
	InfiniBand Family = iota
	IPv4
	IPv6
	LinkLocal4
	LinkLocal6
	RoCEv1
)

// Routable reports addresses that are good beyond one link.
func (f Family) Routable() bool { return f <= IPv6 }

// An Address is a usable GID.
type Address struct {
	Family Family
	Index  int
	GID    [16]byte
	// Bits is the length of an IP subnet's prefix, or 0 if that is unknown.
	Bits int
}

func (a Address) ip() netip.Addr { return netip.AddrFrom16(a.GID).Unmap() }

// On InfiniBand, a GID's third and fourth 16 bits are the LID by which routers know the port, and its subnet.
func (a Address) floatingLID() uint16 { return binary.BigEndian.Uint16(a.GID[4:]) }
func (a Address) subnet() uint16      { return binary.BigEndian.Uint16(a.GID[6:]) }

func (a Address) sameSubnet(b Address) bool {
	if a.Family == InfiniBand {
		return a.subnet() == b.subnet()
	}
	return a.Bits > 0 && netip.PrefixFrom(a.ip(), a.Bits).Contains(b.ip())
}

// A Place names a port of an endpoint for as long as that is open.
type Place struct {
	// NIC is the device's position among the endpoint's, and Device its name.
	NIC    int
	Device string
	Number int
}

func (p Place) String() string {
	if p.Number == 1 {
		return p.Device
	}
	return fmt.Sprintf("%s:%d", p.Device, p.Number)
}

// A Port is an active port, as its endpoint offers it to peers.
type Port struct {
	Place
	LID        uint16
	NeedsGRH   bool
	MTU, Reads int
	MaxMessage uint32
	Addresses  []Address
}

// Rules are what limits a port's offer.
type Rules struct {
	// GIDIndex, unless it is nil, is the only entry to offer.
	GIDIndex *int
	// MTU and Reads are upper limits. An MTU of 0 is none.
	MTU, Reads int
	// Local are the addresses of this network namespace's interfaces.
	Local []netip.Prefix
}

// maxAddresses bounds an offer, since a host may have a GID for each of its containers.
const maxAddresses = 8

// Offer returns what peers may use of a port, or why nothing, with the cure.
func Offer(place Place, state verbs.Port, rules Rules) (Port, error) {
	switch state.State {
	case verbs.PortActive:
	case verbs.PortInit:
		return Port{}, fmt.Errorf("port %s has a link but is not active: start a subnet manager, such as opensm", place)
	default:
		return Port{}, fmt.Errorf("port %s is down: check its cable and switch, and that its interface is up (see `rdma link`)", place)
	}
	port := Port{Place: place, LID: state.LID, NeedsGRH: state.NeedsGRH, MTU: state.MTU, Reads: rules.Reads, MaxMessage: state.MaxMessage}
	if rules.MTU != 0 {
		port.MTU = min(port.MTU, rules.MTU)
	}
	var err error
	if port.Addresses, err = usable(state, rules); err != nil {
		return Port{}, fmt.Errorf("port %s %w", place, err)
	}
	return port, nil
}

// usable returns a port's addresses, best first.
func usable(state verbs.Port, rules Rules) ([]Address, error) {
	var all []Address
	for _, gid := range state.GIDs {
		all = append(all, classify(gid, state.Ethernet, rules.Local))
	}
	if index := rules.GIDIndex; index != nil {
		if i := slices.IndexFunc(all, func(a Address) bool { return a.Index == *index }); i >= 0 {
			return all[i : i+1], nil
		}
		return nil, fmt.Errorf("has no GID at index %d: leave the index unset, or see `ibv_devinfo -v` for those it has", *index)
	}
	all = slices.DeleteFunc(all, func(a Address) bool { return a.Family == RoCEv1 })
	if len(all) == 0 {
		return nil, errors.New("has no GID for InfiniBand or RoCE v2: give its interface an IP address")
	}
	if !state.Ethernet {
		// One with a floating LID serves in other subnets too.
		i := max(0, slices.IndexFunc(all, func(a Address) bool { return a.floatingLID() != 0 }))
		return all[i : i+1], nil
	}
	// A container may see the GIDs of its host and its neighbours, and cannot send from those.
	if slices.ContainsFunc(all, func(a Address) bool { return a.Bits > 0 }) {
		all = slices.DeleteFunc(all, func(a Address) bool { return a.Bits == 0 })
	}
	slices.SortStableFunc(all, func(a, b Address) int { return int(a.Family) - int(b.Family) })
	return all[:min(len(all), maxAddresses)], nil
}

func classify(gid verbs.GID, ethernet bool, local []netip.Prefix) Address {
	a := Address{Index: gid.Index, GID: gid.Address}
	switch ip := a.ip(); {
	case !ethernet:
		return a
	case gid.Type != verbs.RoCEv2:
		a.Family = RoCEv1
	case ip.IsLinkLocalUnicast() && ip.Is4():
		a.Family = LinkLocal4
	case ip.IsLinkLocalUnicast():
		a.Family = LinkLocal6
	case ip.Is4():
		a.Family = IPv4
	default:
		a.Family = IPv6
	}
	if i := slices.IndexFunc(local, func(p netip.Prefix) bool { return p.Addr() == a.ip() }); i >= 0 {
		a.Bits = local[i].Bits()
	}
	return a
}
