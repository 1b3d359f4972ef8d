package cluster

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	anyPort  = "127.0.0.1:0"
	patience = 15 * time.Second
)

var quiet = zap.NewNop()

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKeys() *auth.Keys { return must(auth.NewKeys([]byte(auth.NewToken()))) }

// running is a member on a port of its own.
type running struct {
	*gossip
	contract.Member
	keys *auth.Keys
	wire *wire
	kill func()
}

func start(t *testing.T, keys *auth.Keys, name, listen string) running {
	t.Helper()
	socket, packets, err := mux.OS{}.Listen(listen)
	if err != nil {
		t.Fatal(err)
	}
	port := mux.Serve(socket, keys, quiet, mux.Gossip)
	r := running{keys: keys, wire: &wire{PacketConn: packets}}
	r.Member = contract.Member{Name: name, Generation: contract.NewGeneration(), Address: must(mux.Advertised("", listen, socket.Addr(), nil)), Head: name == "head"}
	r.gossip = must(Start(t.Context(), contract.GossipConfig{
		Self: r.Member, Streams: port.Listener(mux.Gossip), Packets: r.wire,
		Dialer: mux.Dialer{Network: r.wire, Keys: keys}, Probe: 100 * time.Millisecond, Log: quiet,
	})).(*gossip)
	r.kill = func() {
		r.Close()
		port.Close()
	}
	t.Cleanup(r.kill)
	return r
}

func (r running) join(t *testing.T, other running) {
	t.Helper()
	if err := r.Join(t.Context(), other.Address); err != nil {
		t.Fatal(err)
	}
}

// meet returns two members that know each other.
func meet(t *testing.T) (a, b running) {
	t.Helper()
	keys := newKeys()
	a, b = start(t, keys, "a", anyPort), start(t, keys, "b", anyPort)
	b.join(t, a)
	agree(t, a, b)
	return a, b
}

// agree waits until each of members, given in order of name, lists exactly those.
func agree(t *testing.T, members ...running) {
	t.Helper()
	var want []contract.Member
	for _, r := range members {
		want = append(want, r.Member)
	}
	for _, r := range members {
		testkit.Eventually(t, r.Name+" at "+r.Address+" to list the members", func() bool { return slices.Equal(r.Members(), want) })
	}
}

// wire is what a member sends through. It records packets, and can be cut.
type wire struct {
	mux.OS
	net.PacketConn
	cut atomic.Bool

	mu   sync.Mutex
	sent [][]byte
}

func (w *wire) WriteTo(packet []byte, to net.Addr) (int, error) {
	if w.cut.Load() {
		return len(packet), nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sent = append(w.sent, bytes.Clone(packet))
	return w.PacketConn.WriteTo(packet, to)
}

func (w *wire) Dial(ctx context.Context, address string) (net.Conn, error) {
	if w.cut.Load() {
		return nil, errors.New("the wire is cut")
	}
	return w.OS.Dial(ctx, address)
}

func (w *wire) packets() [][]byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.sent)
}
