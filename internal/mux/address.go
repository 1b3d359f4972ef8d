package mux

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// DefaultPort is the head's port when an address names none.
const DefaultPort = "7400"

// ParseAddress returns text as HOST:PORT. A bare host gets defaultPort.
func ParseAddress(text, defaultPort string) (string, error) {
	text = strings.TrimSpace(text)
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = text, defaultPort
		if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
			host = text[1 : len(text)-1]
		}
	}
	if _, err := netip.ParseAddr(host); err != nil && !isHostName(host) || strings.ContainsAny(host, "[]") { // A zone may hold anything.
		return "", fmt.Errorf("%q is not an address: write HOST:PORT, such as 10.0.0.1:7400, [fd00::1]:7400 or head-1:7400", text)
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		return "", fmt.Errorf("%q has a bad port: write a number up to 65535", text)
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}

// ParseAddresses reads addresses to dial, separated by commas.
func ParseAddresses(lists ...string) ([]string, error) {
	var addresses []string
	for text := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		address, err := ParseAddress(text, DefaultPort)
		if err != nil {
			return nil, err
		}
		if strings.HasSuffix(address, ":0") {
			return nil, fmt.Errorf("%q has port 0, which cannot be dialled", text)
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}

// Host returns the host of an address that ParseAddress accepted.
func Host(address string) string {
	host, _, _ := net.SplitHostPort(address)
	return host
}

// IsLoopback reports whether an address is written as one that only this machine reaches.
func IsLoopback(address string) bool {
	return Host(address) == "localhost" || net.ParseIP(Host(address)).IsLoopback()
}

// Advertised returns what others dial to reach a socket that was asked for at
// listen and is bound at bound. It is advertise if that is set, with the bound
// port in place of 0. A wildcard cannot be dialled, so outward names a host for it.
func Advertised(advertise, listen string, bound net.Addr, outward func() (string, error)) (string, error) {
	host, port, err := net.SplitHostPort(cmp.Or(advertise, listen))
	if err != nil {
		return "", err
	}
	if port == "0" {
		port = strconv.Itoa(bound.(*net.TCPAddr).Port)
	}
	if net.ParseIP(host).IsUnspecified() {
		if host, err = outward(); err != nil {
			return "", fmt.Errorf("cannot tell which address others reach %s by (%w): give --advertise", listen, err)
		}
	}
	return net.JoinHostPort(host, port), nil
}

// LocalHostToward returns the local address from which this machine reaches address. It sends nothing.
func LocalHostToward(address string) (string, error) {
	conn, err := net.Dial("udp", address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	return Host(conn.LocalAddr().String()), nil
}

// FirstHost returns the first routable address among an interface's or a
// machine's, IPv4 before IPv6, or else a loopback one.
func FirstHost(addresses []net.Addr) (string, bool) {
	for _, wanted := range []func(net.IP) bool{
		func(ip net.IP) bool { return ip.IsGlobalUnicast() && ip.To4() != nil },
		net.IP.IsGlobalUnicast,
		net.IP.IsLoopback,
	} {
		for _, address := range addresses {
			if network, ok := address.(*net.IPNet); ok && wanted(network.IP) {
				return network.IP.String(), true
			}
		}
	}
	return "", false
}

func isHostName(host string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyz-_"
	host = strings.ToLower(host)
	return len(host) <= 253 && strings.ContainsAny(host, letters) && strings.Trim(host, letters+"0123456789.") == ""
}
