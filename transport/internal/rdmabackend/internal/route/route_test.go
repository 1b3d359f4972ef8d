package route

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

// roce returns a port with a GID table like mlx5's: each address for RoCE v1, and then for v2.
func roce(addresses ...string) (port verbs.Port, local []netip.Prefix) {
	port = verbs.Port{State: verbs.PortActive, Ethernet: true, MTU: 4096, MaxMessage: 1 << 30}
	for _, address := range addresses {
		prefix := netip.MustParsePrefix(address)
		local = append(local, prefix)
		for _, kind := range []verbs.GIDType{verbs.RoCEv1, verbs.RoCEv2} {
			port.GIDs = append(port.GIDs, verbs.GID{Index: len(port.GIDs), Address: prefix.Addr().As16(), Type: kind})
		}
	}
	return port, local
}

func offer(t *testing.T, name string, state verbs.Port, rules Rules) Port {
	t.Helper()
	port, err := Offer(Place{Device: name, Number: 1}, state, rules)
	if err != nil {
		t.Fatal(err)
	}
	return port
}

func rocePort(t *testing.T, name, addresses string) Port {
	state, local := roce(strings.Fields(addresses)...)
	return offer(t, name, state, Rules{Reads: 16, Local: local})
}

func ibPort(t *testing.T, lid uint16, gids ...string) Port {
	state := verbs.Port{State: verbs.PortActive, LID: lid, MTU: 4096}
	for i, gid := range gids {
		state.GIDs = append(state.GIDs, verbs.GID{Index: i, Address: netip.MustParseAddr(gid).As16()})
	}
	return offer(t, "ib", state, Rules{Reads: 16})
}

func TestLinkLocalGIDIsNotChosenOverARoutableOne(t *testing.T) {
	for name, c := range map[string]struct {
		from, to string
		prefer   Family
		want     string // The GID indices of each route.
	}{
		"IPv4":                          {"fe80::1/64 10.0.0.1/24", "fe80::2/64 10.0.0.2/24", IPv4, "3>3"},
		"IPv6":                          {"fe80::1/64 fd00::1/64", "fe80::2/64 fd00::2/64", IPv4, "3>3"},
		"even through a router":         {"fe80::1/64 10.0.0.1/24", "fe80::2/64 10.9.0.2/24", LinkLocal6, "3>3"},
		"IPv4 can be link-local too":    {"169.254.0.1/16 fd00::1/64", "169.254.0.2/16 fd01::2/64", IPv4, "3>3"},
		"it serves where nothing does":  {"fe80::1/64 10.0.0.1/24", "fe80::2/64 fd00::2/64", IPv4, "1>1"},
		"the family that both have":     {"fe80::1/64 10.0.0.1/24 fd00::1/64", "fd00::2/64", IPv4, "5>1"},
		"the link's own family first":   {"10.0.0.1/24 fd00::1/64", "10.0.0.2/24 fd00::2/64", IPv6, "3>3 1>1"},
		"but a shared subnet before it": {"10.0.0.1/24 fd00::1/64", "10.0.0.2/24 fd01::2/64", IPv6, "1>1 3>3"},
		"the address in that subnet":    {"10.0.0.1/24 10.1.0.1/24", "10.2.0.2/24 10.3.0.2/24 10.1.0.2/24", IPv4, "3>5"},
		"nothing in common":             {"10.0.0.1/24", "fd00::2/64", IPv4, ""},
	} {
		var got []string
		for _, r := range Between(rocePort(t, "a", c.from), rocePort(t, "b", c.to), c.prefer) {
			if got = append(got, fmt.Sprintf("%d>%d", r.From.Index, r.To.Index)); !r.Destination().Global {
				t.Errorf("%s: RoCE without a global header", name)
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestOffer(t *testing.T) {
	state, local := roce("fe80::1/64", "10.0.0.1/24", "10.0.0.7/24")
	with := func(change func(*verbs.Port)) verbs.Port {
		changed := state
		change(&changed)
		return changed
	}
	for name, c := range map[string]struct {
		state verbs.Port
		rules Rules
		want  string
	}{
		"routable first":          {state, Rules{Local: local}, "a:2 (10.0.0.1), a:2 (10.0.0.7), a:2 (fe80::1)"},
		"only a container's own":  {state, Rules{Local: local[2:]}, "a:2 (10.0.0.7)"},
		"all if none is known":    {state, Rules{}, "a:2 (10.0.0.1), a:2 (10.0.0.7), a:2 (fe80::1)"},
		"an index is obeyed":      {state, Rules{GIDIndex: new(0)}, "a:2 (fe80::1, RoCE v1)"},
		"an index that is empty":  {state, Rules{GIDIndex: new(6)}, "port a:2 has no GID at index 6"},
		"RoCE v1 is never chosen": {with(func(p *verbs.Port) { p.GIDs = p.GIDs[:1] }), Rules{}, "port a:2 has no GID for InfiniBand or RoCE v2: give"},
		"down":                    {with(func(p *verbs.Port) { p.State = verbs.PortDown }), Rules{}, "port a:2 is down: check its cable"},
		"no subnet manager":       {with(func(p *verbs.Port) { p.State = verbs.PortInit }), Rules{}, "port a:2 has a link but is not active: start a subnet manager"},
	} {
		port, err := Offer(Place{Device: "a", Number: 2}, c.state, c.rules)
		if got := Describe([]Port{port}); err == nil && got != c.want || err != nil && !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestTermsAreTheSmallerOfBothEnds(t *testing.T) {
	state, _ := roce("10.0.0.1/24")
	a := offer(t, "a", state, Rules{MTU: 2048, Reads: 16})
	state.MTU, state.MaxMessage = 1024, 8<<20
	b := offer(t, "b", state, Rules{MTU: 4096, Reads: 128})
	for _, r := range []Route{Between(a, b, IPv4)[0], Between(b, a, IPv4)[0]} {
		if r.MTU != 1024 || r.Reads != 16 || r.MaxMessage != 8<<20 || a.MTU != 2048 {
			t.Errorf("got MTU %d, %d reads and messages of %d bytes", r.MTU, r.Reads, r.MaxMessage)
		}
	}
}

func TestInfiniBand(t *testing.T) {
	virtual := ibPort(t, 2, "fe80::2")
	virtual.NeedsGRH = true
	for name, c := range map[string]struct {
		from, to Port
		want     string
	}{
		"one subnet":                   {ibPort(t, 1, "fe80::1"), ibPort(t, 2, "fe80::2"), "LID 2, global false from GID 0"},
		"a virtual function":           {ibPort(t, 1, "fe80::1"), virtual, "LID 2, global true from GID 0"},
		"two subnets":                  {ibPort(t, 1, "fec0:0:0:1::1"), ibPort(t, 2, "fec0:0:0:2::2"), "LID 2, global true from GID 0"},
		"two subnets, floating LIDs":   {ibPort(t, 1, "fe80::1", "fec0:0:64:1::1"), ibPort(t, 2, "fe80::2", "fec0:0:65:2::2"), "LID 101, global true from GID 1"},
		"one subnet and floating LIDs": {ibPort(t, 1, "fe80::1", "fec0:0:64:1::1"), ibPort(t, 2, "fe80::2", "fec0:0:65:1::2"), "LID 2, global false from GID 1"},
	} {
		to := Between(c.from, c.to, IPv4)[0].Destination()
		if got := fmt.Sprintf("LID %d, global %t from GID %d", to.LID, to.Global, to.GIDIndex); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if routes := Between(ibPort(t, 1, "fe80::1"), rocePort(t, "b", "fe80::2/64"), IPv4); len(routes) > 0 {
		t.Errorf("InfiniBand reaches Ethernet: %v", routes)
	}
}

// ports reads a list such as "a 10.0.0.1/24, b 10.0.0.2/24".
func ports(t *testing.T, list string) (all []Port) {
	for entry := range strings.SplitSeq(list, ", ") {
		name, addresses, _ := strings.Cut(entry, " ")
		all = append(all, rocePort(t, name, addresses))
	}
	return all
}

func pairs(routes []Route) string {
	var all []string
	for _, r := range routes {
		all = append(all, r.From.Device+r.To.Device)
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func TestPairing(t *testing.T) {
	const flat = " 10.0.0.1/8"
	for name, c := range map[string]struct{ mine, theirs, want string }{
		"by position":          {"a" + flat + ", b" + flat, "x" + flat + ", y" + flat, "ax by"},
		"by name before that":  {"b" + flat + ", c" + flat, "a" + flat + ", b" + flat, "bb ca"},
		"by subnet before all": {"a 10.0.0.1/24, b 10.1.0.1/24", "a 10.1.0.2/24, b 10.0.0.2/24", "ab ba"},
		"one and three":        {"a" + flat, "x" + flat + ", y" + flat + ", z" + flat, "ax ay az"},
		"four and two":         {"a" + flat + ", b" + flat + ", c" + flat + ", d" + flat, "x" + flat + ", y" + flat, "ax by cx dy"},
		"one rail for a pair":  {"a 10.0.0.1/24 fd00::1/64", "x 10.0.0.2/24 fd00::2/64", "ax"},
		"a port with no mate":  {"a 10.0.0.1/24, b fd00::1/64", "x 10.0.0.2/24", "ax"},
		"one with no address":  {"a fe80::1/64 10.0.0.1/24, b fe80::3/64", "x fe80::2/64 10.0.0.2/24", "ax"},
	} {
		if got := pairs(Cover(Candidates(ports(t, c.mine), ports(t, c.theirs), IPv4), nil)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestSecondRoundTriesOnlyWaysToIdlePorts(t *testing.T) {
	all := Candidates(ports(t, "a 10.0.0.1/8, b 10.0.0.2/8, c 10.0.0.3/8"), ports(t, "x 10.0.0.4/8, y 10.0.0.5/8, z 10.0.0.6/8"), IPv4)
	working := Cover(all, nil)[:2]
	wanted := Wanted(all, working)
	if got := pairs(working) + " | " + pairs(wanted); got != "ax by | az bz cx cy cz" {
		t.Fatalf("got %q", got)
	}
	zIsDead := slices.DeleteFunc(wanted, func(r Route) bool { return r.To.Device == "z" })
	if got := Cover(zIsDead, working); len(got) != 1 || got[0].From.Device != "c" {
		t.Errorf("added %q", pairs(got))
	}
}
