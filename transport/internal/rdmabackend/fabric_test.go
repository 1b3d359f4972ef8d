//go:build verbs && softroce

package rdmabackend

import (
	"errors"
	"net/netip"
	"slices"
	"testing"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/conformance"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

func TestConformanceOverIPv6(t *testing.T) {
	inGuest(t)
	const index = 2 // After the link-local GID, and that for IPv4.
	near, far := apart(t)
	near.GIDIndex, far.GIDIndex = new(index), new(index)
	conform(t, twoNICs(t), conformance.Allocated, func(config transport.Config, options Options) (transport.Endpoint, error) {
		options.GIDIndex = new(index)
		return Open(config, options)
	})
	link(t, near, far).wantRails(1, "rxe0 (2001:db8::1) to rxe1 (2001:db8::2)")
}

func TestLinkLocalGIDIsNotChosenOverARoutableOne(t *testing.T) {
	for subnet, want := range map[string]string{subnet4: "(198.51.100.", subnet6: "(2001:db8:1::"} {
		a, b := plug(t, 9000, "169.254.0.%d/16", subnet), plug(t, 9000, "169.254.0.%d/16", subnet)
		device, err := verbs.Open(a.name)
		must(t, err)
		port, err := device.Port(1)
		device.Close()
		if must(t, err); !netip.AddrFrom16(port.GIDs[0].Address).IsLinkLocalUnicast() {
			t.Fatalf("the first GID is no trap: %v", port.GIDs)
		}
		p := link(t, on(a.name), on(b.name))
		p.wantRails(1, a.name+" "+want, b.name+" "+want)
		p.movesOver(p.copying(256<<10), a)
	}
}

func TestEndsAgreeOnFamilyAndMTU(t *testing.T) {
	both, only6, only4 := plug(t, 9000, subnet4, subnet6), plug(t, 1500, subnet6), plug(t, 9000, subnet4)
	p := link(t, on(both.name), on(only6.name))
	p.wantRails(1, both.name+" (2001:db8:1::", "MTU 1024")
	p.movesOver(p.copying(256<<10), both)

	capped := on(only4.name)
	capped.MTU = 512
	p = link(t, on(both.name), capped)
	p.wantRails(1, both.name+" (198.51.100.", "MTU 512")
	p.movesOver(p.copying(256<<10), both)

	forced := on(both.name)
	forced.GIDIndex = new(0)
	_, err := tryLink(t, forced, end{Options: Options{NICs: []string{only4.name}, GIDIndex: new(1)}})
	wantError(t, err, errors.ErrUnsupported, "share no kind of address", both.name+" (fe80:", only4.name+" (198.51.100.")
}

func TestReadsAreStripedBetweenUnequalEnds(t *testing.T) {
	a, b, c := plug(t, 9000, subnet4), plug(t, 9000, subnet4), plug(t, 9000, subnet4)
	p := link(t, on(a.name, b.name), on(c.name))
	p.wantRails(2)
	p.movesOver(p.copying(4<<20), a, b)

	p = link(t, on(c.name), on(a.name, b.name))
	p.wantRails(2, "to "+a.name, "to "+b.name)
	p.movesOver(p.copying(4<<20), c)
}

// The cards look alike, but two are on a switch of their own, and the ends list them crosswise.
func TestRailsThatCannotReachEachOtherArePairedAnew(t *testing.T) {
	a, b, c, d := plug(t, 9000, subnet4), plug(t, 9000, subnet4), plug(t, 9000, subnet4), plug(t, 9000, subnet4)
	shell(t, "ip link add island up type bridge; ip link set %sp master island; ip link set %sp master island", b.name, c.name)
	defer shell(t, "ip link delete island")
	near := on(a.name, b.name)
	near.QueuePairs = 3
	p := link(t, near, on(c.name, d.name))
	p.wantRails(2*3, "to "+c.name, "to "+d.name)
	p.movesOver(p.copying(4<<20), a, b)

	p = link(t, on(a.name, b.name), on(d.name))
	p.wantRails(1, a.name)
	p.wantNote("goes without a route", b.name)
	p.movesOver(p.copying(256<<10), a)

	_, err := tryLink(t, on(a.name), on(c.name))
	wantError(t, err, errors.ErrUnsupported, "no route carries bytes", a.name, c.name)
}

func TestSwitchThatDropsFullPacketsIsFoundAtOnce(t *testing.T) {
	a, b := plug(t, 9000, subnet4), plug(t, 9000, subnet4)
	shell(t, "ip link set %sp mtu 1500", a.name)
	near, far := on(a.name), on(b.name)
	near.AckTimeout, far.AckTimeout = 14, 14
	_, err := tryLink(t, near, far)
	wantError(t, err, errors.ErrUnsupported, "MTU 4096", "smaller MTU")
	near.MTU = 1024
	p := link(t, near, far)
	p.movesOver(p.copying(256<<10), a)
}

func TestChoiceOfDevices(t *testing.T) {
	a, down := plug(t, 9000, subnet4), plug(t, 9000, subnet4)
	shell(t, "ip link set %se down", down.name)
	chosen := func(options Options, automatic bool) (names []string) {
		b, err := newBackend(options, automatic, nil)
		must(t, err)
		defer b.Close()
		for _, n := range b.nics {
			names = append(names, n.name)
		}
		return names
	}
	if got := chosen(Options{Nearest: []string{a.name}}, false); !slices.Equal(got, []string{a.name}) {
		t.Errorf("with a nearest NIC, chose %v", got)
	}
	if got := chosen(Options{Nearest: []string{down.name}}, false); !slices.Equal(got, []string{a.name, "rxe0", "rxe1"}) {
		t.Errorf("with the nearest NIC down, chose %v", got)
	}
	_, err := Open(transport.Config{}, Options{NICs: []string{down.name}})
	wantError(t, err, errors.ErrUnsupported, "port "+down.name+" is down", "cable")
	_, err = Open(transport.Config{}, Options{ServiceLevel: 8})
	wantError(t, err, nil, "ServiceLevel is 8; want 0 to 7")
	_, err = newBackend(Options{}, true, nil)
	wantError(t, err, errors.ErrUnsupported, "software")
	t.Setenv(nicsVariable, "rxe1,"+down.name)
	if got := chosen(Options{}, true); !slices.Equal(got, []string{"rxe1"}) {
		t.Errorf("with %s, chose %v", nicsVariable, got)
	}
}
