package main

import (
	"context"
	"net"
	"slices"
	"strconv"

	"github.com/muster/muster/internal/mux"
)

const httpHelp = "`IP:PORT` for the dashboard, metrics, health and profiles, or off (default: 127.0.0.1, on the port after that of --listen if it is free)"

// usualHTTP returns the default of --http. It leaves the next port to a peer on this machine, which may not have started yet.
func usualHTTP(ctx context.Context, listen string, peers []string) string {
	const host = "127.0.0.1"
	next := portOf(listen) + 1
	if next == 1 || next > 65535 || slices.ContainsFunc(peers, func(peer string) bool { return portOf(peer) == next && mayBeLocal(ctx, mux.Host(peer)) }) {
		next = 0
	}
	return net.JoinHostPort(host, strconv.Itoa(next))
}

func portOf(address string) int {
	_, port, _ := net.SplitHostPort(address)
	number, _ := strconv.Atoi(port) // The address has been parsed before.
	return number
}

func mayBeLocal(ctx context.Context, host string) bool {
	ips, err := net.DefaultResolver.LookupIP(ctx, "ip", host)
	local, localErr := net.InterfaceAddrs()
	return err != nil || localErr != nil || slices.ContainsFunc(ips, func(ip net.IP) bool {
		return ip.IsLoopback() || slices.ContainsFunc(local, func(address net.Addr) bool {
			network, ok := address.(*net.IPNet)
			return ok && network.IP.Equal(ip)
		})
	})
}
