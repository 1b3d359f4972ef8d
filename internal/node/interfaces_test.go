package node

import (
	"fmt"
	"net/netip"
	"testing"
)

func TestInterfacesOfANode(t *testing.T) {
	prefix, address := netip.MustParsePrefix, netip.MustParseAddr
	all := interfaces{
		"lo": {prefix("127.0.0.1/8")}, "eth1": {prefix("10.0.1.5/24"), prefix("fe80::1/64")}, "eth10": {prefix("fd00::5/64")},
	}
	for given, want := range map[string]string{
		"127.0.0.2": "[NCCL_SOCKET_IFNAME=lo GLOO_SOCKET_IFNAME=lo]",
		"10.0.1.5":  "[NCCL_SOCKET_IFNAME==eth1 GLOO_SOCKET_IFNAME=eth1]",
		"fd00::5":   "[NCCL_SOCKET_IFNAME=eth10 GLOO_SOCKET_IFNAME=eth10]",
		"10.0.1.6":  "[]",
	} {
		if got := fmt.Sprint(all.socketVariables([]netip.Addr{address(given)})); got != want {
			t.Errorf("%s: got %s, want %s", given, got, want)
		}
	}
	if got, want := fmt.Sprint(all.hosts([]netip.Addr{address("fd00::5"), address("192.0.2.1")})), "[fd00::5 192.0.2.1 10.0.1.5 127.0.0.1]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
