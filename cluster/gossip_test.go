package cluster

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/testkit"
)

func TestJoinThroughAnyMember(t *testing.T) {
	t.Parallel()
	hosts := []string{"127.0.0.1", "localhost"}
	if socket, err := net.Listen("tcp", "[::1]:0"); err == nil {
		socket.Close()
		hosts = append(hosts, "[::1]")
	}
	for _, host := range hosts {
		keys := newKeys()
		head, a, b := start(t, keys, "head", host+":0"), start(t, keys, "a", host+":0"), start(t, keys, "b@rack-2", host+":0")
		b.join(t, a) // Before either knows of a head.
		a.join(t, head)
		agree(t, a, b, head)
	}
}

func TestLeaveIsKnownWithoutProbing(t *testing.T) {
	t.Parallel()
	a, b := meet(t)
	b.Leave(patience) // It goes on answering probes, so only its word can tell.
	testkit.Eventually(t, "a to hear that b left", func() bool { return a.Gone(b.Name, b.Generation) })
	agree(t, a)
}

func TestLeaveAfterCloseSaysNothing(t *testing.T) {
	t.Parallel()
	a := start(t, newKeys(), "a", anyPort)
	a.kill()
	if a.Leave(patience); a.Gone(a.Name, a.Generation) {
		t.Error("it left")
	}
}

func TestDeathIsNoticed(t *testing.T) {
	t.Parallel()
	a, b := meet(t)
	if !a.Knows(b.Name, b.Generation) || a.Knows(b.Name, b.Generation+1) {
		t.Error("Knows does not go by name and generation")
	}
	if a.Gone(b.Name, b.Generation) || a.Gone("stranger", 1) {
		t.Error("a live or unknown member is gone")
	}
	b.kill()
	testkit.Eventually(t, "a to find b dead", func() bool { return a.Gone(b.Name, b.Generation) && !a.Knows(b.Name, b.Generation) })
	agree(t, a)
}

func TestRestartUnderTheSameName(t *testing.T) {
	t.Parallel()
	for _, samePort := range []bool{true, false} {
		a, b := meet(t)
		b.kill()
		address := anyPort
		if samePort {
			address = b.Address
		}
		again := start(t, b.keys, b.Name, address)
		again.join(t, a)
		agree(t, a, again)
		if !a.Gone(b.Name, b.Generation) || a.Gone(again.Name, again.Generation) {
			t.Errorf("the two runs of b are confused (same port: %v)", samePort)
		}
	}
}

func TestMemberJudgedDeadCanReturn(t *testing.T) {
	t.Parallel()
	a, b := meet(t)
	a.wire.cut.Store(true)
	b.wire.cut.Store(true)
	testkit.Eventually(t, "each to find the other dead", func() bool { return a.Gone(b.Name, b.Generation) && b.Gone(a.Name, a.Generation) })
	a.wire.cut.Store(false)
	b.wire.cut.Store(false)
	b.join(t, a)
	agree(t, a, b)
	if a.Gone(b.Name, b.Generation) {
		t.Error("b is both a member and gone")
	}
}

func TestWrongTokenIsRefused(t *testing.T) {
	t.Parallel()
	a, stranger := start(t, newKeys(), "a", anyPort), start(t, newKeys(), "stranger", anyPort)
	if err := stranger.Join(t.Context(), a.Address); !errors.Is(err, auth.ErrWrongToken) {
		t.Errorf("Join: %v", err)
	}
	agree(t, a)
	agree(t, stranger)
}

// A host name may have an IPv4 and an IPv6 address, with a member at only one.
func TestWrongTokenOutweighsAnAddressThatRefuses(t *testing.T) {
	t.Parallel()
	a, stranger := start(t, newKeys(), "a", anyPort), start(t, newKeys(), "stranger", anyPort)
	closed := start(t, a.keys, "closed", anyPort)
	closed.kill()
	addresses := slices.Concat(must(resolve(t.Context(), a.Address)), must(resolve(t.Context(), closed.Address)))
	if err := stranger.joinOneOf(t.Context(), addresses); !errors.Is(err, auth.ErrWrongToken) {
		t.Errorf("error = %v", err)
	}
}

func TestJoinEndsWithItsContext(t *testing.T) {
	t.Parallel()
	a := start(t, newKeys(), "a", anyPort)
	socket := must(net.Listen("tcp", anyPort))
	hung := mux.Serve(socket, a.keys, quiet, mux.Gossip)
	defer hung.Close()
	ctx, cancel := context.WithCancel(t.Context())
	var peer sync.WaitGroup
	defer peer.Wait()
	peer.Go(func() {
		conn := must(hung.Listener(mux.Gossip).Accept())
		t.Cleanup(func() { conn.Close() })
		_, _ = conn.Read(make([]byte, 1))
		cancel()
	})
	if err := a.Join(ctx, socket.Addr().String()); !errors.Is(err, context.Canceled) {
		t.Errorf("Join: %v", err)
	}
}

func TestPacketsAreNotPlainText(t *testing.T) {
	t.Parallel()
	keys := newKeys()
	a, b := start(t, keys, "telltale-a", anyPort), start(t, keys, "telltale-b", anyPort)
	b.join(t, a)
	testkit.Eventually(t, "some packets", func() bool { return len(a.wire.packets()) >= 10 })
	for _, packet := range a.wire.packets() {
		if bytes.Contains(packet, []byte("telltale")) {
			t.Fatalf("a packet shows a name: %q", packet)
		}
	}
}

func TestFailedStartClosesThePort(t *testing.T) {
	t.Parallel()
	streams, packets, err := mux.OS{}.Listen(anyPort)
	if err != nil {
		t.Fatal(err)
	}
	_, err = Start(t.Context(), contract.GossipConfig{Self: contract.Member{Name: "a", Address: "127.0.0.1"}, Streams: streams, Packets: packets, Probe: time.Second, Dialer: mux.Dialer{Keys: newKeys()}, Log: quiet})
	if err == nil || !strings.Contains(err.Error(), "missing port") {
		t.Errorf("Start: %v", err)
	}
	if streams.Close() == nil || packets.Close() == nil {
		t.Error("a socket was left open")
	}
}
