package ports

import (
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
)

const loopback = "127.0.0.1"

func keep(t *testing.T, r Range) *Port {
	t.Helper()
	p, err := Keep(loopback, r)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Release)
	return p
}

// freeRange returns a range of one free port, where no other test looks for any.
func freeRange(t *testing.T) Range {
	t.Helper()
	p := keep(t, Range{12000, 18000})
	p.Release()
	return Range{p.Number(), p.Number()}
}

func wantExhausted(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, ErrExhausted) || !strings.Contains(err.Error(), "--worker-ports") {
		t.Errorf("error = %v, want an exhausted range that names the flag", err)
	}
}

func TestParseRange(t *testing.T) {
	for text, want := range map[string]Range{"": {}, "20000-20100": {20000, 20100}, "80": {80, 80}, "1 - 65535": {1, 65535}} {
		got, err := ParseRange(text)
		if again, _ := ParseRange(got.String()); err != nil || got != want || again != want {
			t.Errorf("ParseRange(%q) = %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"0", "0-0", "-5", "9-8", "1-65536", "a-b", "1-2-3", "20000-", "1:2"} {
		if r, err := ParseRange(text); err == nil {
			t.Errorf("ParseRange(%q) = %v", text, r)
		}
	}
}

func TestEphemeralPortsComeLast(t *testing.T) {
	got := slices.Collect(candidates(Range{3, 5}, Range{1, 4}, Range{5, 6}))
	if len(got) != 6 {
		t.Fatalf("candidates = %v", got)
	}
	slices.Sort(got[:2])
	slices.Sort(got[3:5])
	if want := []int{1, 2, 6, 3, 4, 5}; !slices.Equal(got, want) {
		t.Errorf("candidates = %v, want %v", got, want)
	}
}

func TestKeptPortsAreDistinctAndBindable(t *testing.T) {
	var seen sync.Map
	var wg sync.WaitGroup
	for range 300 { // Enough that random choices alone would collide.
		wg.Go(func() {
			p, err := Keep(loopback, Range{})
			if err != nil {
				t.Error(err)
				return
			}
			t.Cleanup(p.Release)
			if _, twice := seen.LoadOrStore(p.Number(), nil); twice {
				t.Errorf("port %d was kept twice", p.Number())
			}
			// A plain bind, as from a command that does not set SO_REUSEADDR.
			if err := tryBind(syscall.AF_INET, &syscall.SockaddrInet4{Port: p.Number(), Addr: [4]byte{127, 0, 0, 1}}); err != nil {
				t.Errorf("bind port %d: %v", p.Number(), err)
			}
		})
	}
	wg.Wait()
}

func TestKeptPortIsRefusedToOthersUntilReleased(t *testing.T) {
	r := freeRange(t)
	p := keep(t, r)
	_, err := Keep(loopback, r)
	wantExhausted(t, err)
	_, err = Listen(loopback, r)
	wantExhausted(t, err)

	p.Release()
	keep(t, r)
	p.Release() // Must not free the new claim.
	_, err = Keep(loopback, r)
	wantExhausted(t, err)
}

func TestPortInUseIsNotKept(t *testing.T) {
	r := freeRange(t)
	listener, err := Listen(loopback, r)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := listener.Addr().String(), net.JoinHostPort(loopback, strconv.Itoa(r.First)); got != want {
		t.Errorf("listening on %s, want %s", got, want)
	}
	_, err = Keep("", r)
	wantExhausted(t, err)
	listener.Close()
	keep(t, r)
}

func TestListenWithoutARange(t *testing.T) {
	listener, err := Listen(loopback, Range{})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if addr := listener.Addr().(*net.TCPAddr); !addr.IP.IsLoopback() || !ephemeralRange().contains(addr.Port) {
		t.Errorf("listening on %v", addr)
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	if _, err := Listen("", Range{}); err == nil {
		t.Error("an empty host was taken for the wildcard")
	}
	if _, err := Keep(loopback, Range{9, 8}); err == nil || errors.Is(err, ErrExhausted) {
		t.Errorf("a reversed range: %v", err)
	}
}
