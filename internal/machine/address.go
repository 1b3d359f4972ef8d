package machine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
)

// OwnAddr returns the address by which a group knows this machine: the first among the
// group's hosts, given as addresses or names, that one of its interfaces has.
//
// A loopback address counts only if the group has no other. Many systems resolve their
// own name to one, which no other machine could dial.
func OwnAddr(ctx context.Context, hosts []string) (netip.Addr, error) {
	interfaces, err := net.InterfaceAddrs()
	if err != nil {
		return netip.Addr{}, fmt.Errorf("list this machine's addresses: %w", err)
	}
	var own, group []netip.Addr
	for _, address := range interfaces {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			own = append(own, prefix.Addr())
		}
	}
	var failures error
	for _, host := range hosts {
		addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		failures = errors.Join(failures, err)
		for _, address := range addresses {
			if address = address.Unmap(); !address.IsLoopback() && slices.Contains(own, address.WithZone("")) {
				return address, nil
			}
			group = append(group, address)
		}
	}
	if failures == nil && len(group) > 0 && !slices.ContainsFunc(group, func(a netip.Addr) bool { return !a.IsLoopback() }) {
		return group[0], nil
	}
	return netip.Addr{}, errors.Join(
		fmt.Errorf("this machine has the addresses %v, and the group's hosts have %v; list it by one that the others can dial", own, group), failures)
}
