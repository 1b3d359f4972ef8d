package main

import (
	"fmt"
	"net"
	"strings"

	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/internal/mux"
)

// interfaceHost returns the address that --data-interface names, or "" for none.
func interfaceHost(name string) (string, error) {
	if name == "" {
		return "", nil
	}
	all, err := net.Interfaces()
	if err != nil {
		return "", fmt.Errorf("list the network interfaces: %w", err)
	}
	var known []string
	for _, nic := range all {
		addresses, _ := nic.Addrs() // One that has just gone has none.
		for _, address := range addresses {
			if network, ok := address.(*net.IPNet); ok && network.IP.Equal(net.ParseIP(name)) {
				return network.IP.String(), nil
			}
		}
		if host, ok := mux.FirstHost(addresses); ok && nic.Name == name {
			return host, nil
		} else if ok {
			known = append(known, fmt.Sprintf("%s (%s)", nic.Name, host))
		}
	}
	return "", cli.BadInputf("--data-interface is %q; the interfaces with an address are %s", name, strings.Join(known, ", "))
}
