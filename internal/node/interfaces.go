package node

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/mux"
)

// maxHosts bounds a node's record. Some machines have an address for each service of a cluster.
const maxHosts = 32

// interfaces holds the addresses of each network interface, by its name.
type interfaces map[string][]netip.Prefix

// surveyInterfaces works out, once the node listens, where its workers connect from and which interface carries their data.
func (n *node) surveyInterfaces() {
	all := interfaces{}
	nics, err := net.Interfaces()
	if err != nil {
		n.Log.Warn("cannot list the network interfaces; give jobs NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME", zap.Error(err))
	}
	for _, nic := range nics {
		addresses, _ := nic.Addrs() // One that has just gone has none.
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil {
				all[nic.Name] = append(all[nic.Name], prefix)
			}
		}
	}
	var given []netip.Addr
	outward, _ := mux.LocalHostToward(cmp.Or(n.Join...)) // It matters only if the others name no interface.
	for _, host := range []string{n.DataHost, mux.Host(n.Listen), mux.Host(n.self.Address), outward} {
		if address, err := netip.ParseAddr(host); err == nil && !address.IsUnspecified() {
			given = append(given, address.WithZone("").Unmap())
		}
	}
	n.self.Hosts, n.socketVariables = all.hosts(given), all.socketVariables(given)
}

// hosts adds the machine's other addresses to those given, since its routes choose where a connection comes from.
func (all interfaces) hosts(given []netip.Addr) (hosts []string) {
	addresses := slices.Clone(given)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		for _, prefix := range all[name] {
			if !prefix.Addr().IsLinkLocalUnicast() {
				addresses = append(addresses, prefix.Addr())
			}
		}
	}
	for _, address := range addresses {
		if host := address.String(); len(hosts) < maxHosts && !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// socketVariables names the interface of the first address that is on one. Left to
// itself, Gloo takes whatever the host name resolves to, which is often loopback.
func (all interfaces) socketVariables(addresses []netip.Addr) []string {
	names := slices.Sorted(maps.Keys(all))
	for _, address := range addresses {
		i := slices.IndexFunc(names, func(name string) bool {
			return slices.ContainsFunc(all[name], func(p netip.Prefix) bool { return p.Addr() == address || address.IsLoopback() && p.Contains(address) })
		})
		if i < 0 {
			continue
		}
		nccl := names[i]
		if i+1 < len(names) && strings.HasPrefix(names[i+1], nccl) {
			nccl = "=" + nccl // To NCCL, a bare eth1 means eth10 too.
		}
		return []string{"NCCL_SOCKET_IFNAME=" + nccl, "GLOO_SOCKET_IFNAME=" + names[i]}
	}
	return nil
}
