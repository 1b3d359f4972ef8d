package store

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster/transport"
)

func TestListensOnExactlyItsAddressAndRebindsAtOnce(t *testing.T) {
	for _, host := range []string{"127.0.0.1", "::1"} {
		address := net.JoinHostPort(host, "0")
		for range 2 {
			server, err := Listen(address, Config{Allow: loopback})
			if err != nil && address == "[::1]:0" {
				t.Log("this machine has no IPv6, which make test-torch covers:", err)
				break
			}
			check(t, err)
			address = server.Addr().String()
			equal(t, server.Addr().Addr(), host) // It is what the system says of the socket.
			c := must(Dial(t.Context(), address))(t)
			equal(t, must(c.Add(t.Context(), "fresh", 1))(t), "1")
			server.Close() // First, so that its side of the connection lingers.
			c.Close()
		}
	}
}

func TestMalformedAddressesAreRefused(t *testing.T) {
	for _, address := range []string{"", ":29500", "127.0.0.1", "::1:29500", "[::1]", "127.0.0.1:65536", "127.0.0.1:x", "tcp://127.0.0.1:1"} {
		wantError(t, errorOf(Listen(address, Config{Allow: loopback})), nil, "write IP:PORT")
		wantError(t, errorOf(Dial(t.Context(), address)), nil, "write HOST:PORT")
	}
	wantError(t, errorOf(Listen("127.0.0.256:1", Config{Allow: loopback})), nil, "write IP:PORT")
	wantError(t, errorOf(Listen("127.0.0.1:0", Config{})), nil, "Allow")
}

func TestOnlyAllowedHostsAreServed(t *testing.T) {
	r := newRig(t, Config{})
	stranger := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 9)}}
	c := must(stranger.Dial("tcp", r.server.Addr().String()))(t)
	defer c.Close()
	r.hangsUpOn(c, "127.0.0.9 is not among the allowed hosts")

	done := background(func() error { return r.Wait(r.ctx, "never") })
	r.untilAwaited("never", 1)
	r.server.SetAllowed([]netip.Prefix{netip.MustParsePrefix("127.0.0.8/30")})
	wantError(t, <-done, transport.ErrPeerLost, "refused this host")
	r.server.SetAllowed(loopback)
	check(t, r.Set(r.ctx, "a", nil))
}

func TestBadRequestsAreRefusedBeforeTheirBytesArrive(t *testing.T) {
	r := newRig(t, Config{MaxBytes: 1 << 20})
	const zero, huge = "\x00\x00\x00\x00\x00\x00\x00\x00", "\xff\xff\xff\xff\xff\xff\xff\xff"
	for sent, reason := range map[string]string{
		"\x13":               "operation 19",
		"\x03" + huge:        "a key of length 18446744073709551615",
		"\x01" + zero + huge: "a value of length",
		"\x06" + huge:        "a list of keys",
		"\x01" + zero + "\x00\x00\x10\x00\x00\x00\x00\x00": "the requests in progress",
	} {
		c := r.raw()
		must(io.WriteString(c, sent))(t)
		r.hangsUpOn(c, reason)
	}
	ungreeted := must(net.Dial("tcp", r.server.Addr().String()))(t)
	defer ungreeted.Close()
	must(io.WriteString(ungreeted, "GET / HTTP/1.1\r\n"))(t)
	r.hangsUpOn(ungreeted, "its greeting")

	twice := r.parks("a")
	check(t, twice.ask(r.list(opWait, []string{"b"}), func(*decoder) {}))
	r.hangsUpOn(twice, "a second wait")
}

func TestMemoryAndConnectionsAreBounded(t *testing.T) {
	r := newRig(t, Config{MaxBytes: 10_000, MaxConnections: 2})
	big := make([]byte, 6000)
	check(t, r.Set(r.ctx, "a", big))
	wantError(t, r.Push(r.ctx, "b", big), transport.ErrPeerLost, "refused")
	wantError(t, <-r.refused, ErrLimit, "the keys and values")
	must(r.Delete(r.ctx, "a"))(t)
	check(t, r.Push(r.ctx, "b", big))

	r.parks(strings.Repeat("k", 6000))
	third := must(net.Dial("tcp", r.server.Addr().String()))(t)
	defer third.Close()
	r.hangsUpOn(third, "another connection")
	wantError(t, r.Wait(r.ctx, strings.Repeat("l", 6000)), transport.ErrPeerLost, "refused")
	wantError(t, <-r.refused, ErrLimit, "the requests in progress")
}

func TestItemWakesOneWaiterAndThenTheNextIfThatLeaves(t *testing.T) {
	r := newRig(t, Config{})
	first, second := r.parks("q"), r.parks("q")
	check(t, r.Push(r.ctx, "q", nil))
	equal(t, []any{first.in.u8(), first.in.err}, "[0 <nil>]")
	r.untilAwaited("q", 1)
	first.Close()
	equal(t, []any{second.in.u8(), second.in.err}, "[0 <nil>]")
}

func TestClientThatDoesNotReadHoldsUpNobody(t *testing.T) {
	r := newRig(t, Config{})
	check(t, r.Set(r.ctx, "big", make([]byte, 1<<20)))
	keys := strings.Fields(strings.Repeat("big ", 200))
	check(t, r.raw().ask(r.list(opMultiGet, keys), func(d *decoder) { d.i64() }))
	equal(t, must(r.Delete(r.ctx, "big"))(t), "true")
	if used := r.server.table.room.used.Load(); used < 1<<20 {
		t.Errorf("only %d bytes are counted, though a reply still holds the value", used)
	}
}

// torch takes a wait's answer before that of its cancellation, and never after.
func TestWaitThatHasJustEndedIsAnsweredBeforeItsCancellation(t *testing.T) {
	keys := []string{"k"}
	round := slices.Concat(
		encoded(request{op: opWait, keys: keys}), encoded(request{op: opSet, keys: keys, values: [][]byte{nil}}), encoded(request{op: opCancelWait}))
	for range 20 {
		var answers bytes.Buffer
		s := newSession(newTable(1<<12), &budget{limit: 1 << 12}, struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(round), &answers})
		wantError(t, s.serve(), io.EOF, "")
		s.end()
		equal(t, answers.String(), "\x00\x01")
	}
}

// FuzzSession holds that no input crashes or hangs a session, and that all it took is given back.
func FuzzSession(f *testing.F) {
	var all bytes.Buffer
	for i, shape := range shapes[1:] {
		r := request{op: opSet + op(i), number: 2}
		if shape.key || shape.list {
			r.keys, r.values = []string{"k" + strconv.Itoa(i%2)}, [][]byte{[]byte("1"), []byte("2")}
		}
		f.Add(encoded(r))
		all.Write(encoded(r))
		f.Add(bytes.Clone(all.Bytes()))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		table, transit := newTable(1<<12), &budget{limit: 1 << 12}
		s := newSession(table, transit, struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(input), io.Discard})
		_ = s.serve()
		s.end()
		for key := range table.values {
			table.delete(key)
		}
		for key := range table.queues {
			for v, _ := table.pop(key); v != nil; v, _ = table.pop(key) {
				table.release(v)
			}
		}
		equal(t, []any{table.room.used.Load(), transit.used.Load(), len(table.awaiting), len(table.barriers)}, "[0 0 0 0]")
	})
}

func encoded(r request) []byte {
	var buffer bytes.Buffer
	e := encoder{bufio.NewWriter(&buffer)}
	e.request(r)
	e.Flush()
	return buffer.Bytes()
}
