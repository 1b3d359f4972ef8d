package mux

import (
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
)

func TestParseAddress(t *testing.T) {
	for text, want := range map[string]string{
		"10.0.0.1:80":           "10.0.0.1:80",
		"10.0.0.1":              "10.0.0.1:7400",
		"0.0.0.0:0":             "0.0.0.0:0",
		"[fd00::1]:80":          "[fd00::1]:80",
		"[fd00::1]":             "[fd00::1]:7400",
		"::1":                   "[::1]:7400",
		"[fe80::1%eth0]:80":     "[fe80::1%eth0]:80",
		"head-1":                "head-1:7400",
		"Head_1.example.com.:9": "Head_1.example.com.:9",
		"head:0080":             "head:80",
	} {
		if got, err := ParseAddress(text, DefaultPort); err != nil || got != want {
			t.Errorf("ParseAddress(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
	for says, texts := range map[string][]string{
		"write HOST:PORT": {"", ":7400", "7400", "10.0.0.256", "10.0.0", "two words", "a:b:c", "http://head:7400", "[::1", "::1]", strings.Repeat("a", 254)},
		"bad port":        {"head:", "head:65536", "head:-1", "head:http"},
	} {
		for _, text := range texts {
			if got, err := ParseAddress(text, DefaultPort); err == nil || !strings.Contains(err.Error(), says) {
				t.Errorf("ParseAddress(%q) = %q, %v; want an error with %q", text, got, err, says)
			}
		}
	}
}

func TestParseAddresses(t *testing.T) {
	got, err := ParseAddresses("a, b:1", "[::1]:10")
	if want := []string{"a:7400", "b:1", "[::1]:10"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	for _, list := range []string{"", "a,,b", "a,b:0", "a:00"} {
		if got, err := ParseAddresses(list); err == nil {
			t.Errorf("ParseAddresses(%q) = %q", list, got)
		}
	}
}

func TestAdvertised(t *testing.T) {
	bound := &net.TCPAddr{Port: 5000}
	for _, c := range []struct{ advertise, listen, want string }{
		{"", "10.0.0.1:5000", "10.0.0.1:5000"},
		{"", "head:0", "head:5000"},
		{"", "0.0.0.0:5000", "[fd00::9]:5000"},
		{"", "[::]:0", "[fd00::9]:5000"},
		{"outside:0", "0.0.0.0:0", "outside:5000"},
		{"outside:443", "10.0.0.1:5000", "outside:443"},
	} {
		if got, err := Advertised(c.advertise, c.listen, bound, func() (string, error) { return "fd00::9", nil }); err != nil || got != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
	_, err := Advertised("", "0.0.0.0:0", bound, func() (string, error) { return "", errors.New("no route") })
	if err == nil || !strings.Contains(err.Error(), "--advertise") {
		t.Errorf("with no outward address: %v", err)
	}
}

func TestFirstHost(t *testing.T) {
	for ips, want := range map[string]string{
		"127.0.0.1 fd00::1 10.0.0.1 10.0.0.2": "10.0.0.1",
		"127.0.0.1 fe80::1 fd00::1":           "fd00::1",
		"fe80::1 127.0.0.1":                   "127.0.0.1",
		"fe80::1":                             "",
	} {
		var addresses []net.Addr
		for ip := range strings.FieldsSeq(ips) {
			addresses = append(addresses, &net.IPNet{IP: net.ParseIP(ip)})
		}
		if got, ok := FirstHost(addresses); got != want || ok != (want != "") {
			t.Errorf("FirstHost(%s) = %q, %v", ips, got, ok)
		}
	}
}
