package mux

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/muster/muster/internal/auth"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const anyPort = "127.0.0.1:0"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newDialer() Dialer {
	return Dialer{Network: OS{}, Keys: must(auth.NewKeys([]byte(auth.NewToken())))}
}

// serve opens a port, and returns it with its address and a dialer that has its token.
func serve(t *testing.T, protocols ...string) (*Port, string, Dialer) {
	t.Helper()
	socket, dialer := must(net.Listen("tcp", anyPort)), newDialer()
	port := Serve(socket, dialer.Keys, zap.NewNop(), protocols...)
	t.Cleanup(port.Close)
	return port, socket.Addr().String(), dialer
}

func TestConnectionsAreSortedByProtocol(t *testing.T) {
	port, address, dialer := serve(t, Gossip, Link)
	// Nobody accepts the first while the second is made.
	for _, protocol := range []string{Gossip, Link} {
		conn := must(dialer.Dial(t.Context(), address, protocol))
		defer conn.Close()
		must(io.WriteString(conn, protocol))
	}
	for _, protocol := range []string{Link, Gossip} {
		conn := must(port.Listener(protocol).Accept())
		defer conn.Close()
		got := make([]byte, len(protocol))
		if _, err := io.ReadFull(conn, got); err != nil || string(got) != protocol {
			t.Errorf("the listener of %s read %q, %v", protocol, got, err)
		}
	}
	if _, err := dialer.Dial(t.Context(), address, Raft); err == nil || errors.Is(err, auth.ErrWrongToken) {
		t.Errorf("dialling a protocol that is not served: %v", err)
	}
}

func TestWrongTokenSaysWhatToDo(t *testing.T) {
	_, address, _ := serve(t, Link)
	_, err := newDialer().Dial(t.Context(), address, Link)
	if !errors.Is(err, auth.ErrWrongToken) || !strings.Contains(err.Error(), address) || !strings.Contains(err.Error(), "MUSTER_TOKEN") {
		t.Errorf("error = %v", err)
	}
}

func TestStrangerGetsNothing(t *testing.T) {
	_, address, _ := serve(t, RPC)
	conn := must(net.Dial("tcp", address))
	defer conn.Close()
	must(io.WriteString(conn, "GET / HTTP/1.1\r\n\r\n"))
	if err := conn.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(conn); len(got) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("read %q, %v; want the connection closed without a word", got, err)
	}
}

func TestCloseEndsAcceptButNotConnections(t *testing.T) {
	port, address, dialer := serve(t, Link)
	mute := must(net.Dial("tcp", address)) // It must hold up neither the next caller nor Close.
	defer mute.Close()
	near := must(dialer.Dial(t.Context(), address, Link))
	defer near.Close()
	far := must(port.Listener(Link).Accept())
	defer far.Close()

	port.Close()
	if _, err := port.Listener(Link).Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Accept after Close: %v", err)
	}
	must(near.Write([]byte{1}))
	if _, err := far.Read(make([]byte, 1)); err != nil {
		t.Errorf("a connection that was handed out: %v", err)
	}
}

func TestDialToAMutePeerEndsWithItsContext(t *testing.T) {
	mute := must(net.Listen("tcp", anyPort))
	defer mute.Close()
	ctx, cancel := context.WithCancel(t.Context())
	accepted := make(chan net.Conn, 1)
	go func() {
		defer cancel()
		accepted <- must(mute.Accept())
	}()
	_, err := newDialer().Dial(ctx, mute.Addr().String(), Link)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v", err)
	}
	(<-accepted).Close()
}

func TestListenBindsOneNumberForTCPAndUDP(t *testing.T) {
	stream, packets, err := OS{}.Listen(anyPort)
	if err != nil {
		t.Fatal(err)
	}
	defer packets.Close()
	address := stream.Addr().String()
	if packets.LocalAddr().String() != address {
		t.Errorf("TCP is at %s and UDP at %s", address, packets.LocalAddr())
	}
	for _, taken := range []string{"(TCP)", "(UDP)"} {
		_, _, err := OS{}.Listen(address)
		if !errors.Is(err, syscall.EADDRINUSE) || !strings.Contains(err.Error(), address+" "+taken) || !strings.Contains(err.Error(), "--listen") {
			t.Fatalf("with the port taken %s: %v", taken, err)
		}
		if named := strings.Contains(err.Error(), "--http"); named != (taken == "(TCP)") {
			t.Errorf("a head's HTTP can hold only a TCP port, but with the port taken %s: %v", taken, err)
		}
		stream.Close()
	}
}

func TestChannelCallsOrKeepsWhyItCouldNot(t *testing.T) {
	port, address, dialer := serve(t, RPC)
	server := NewServer()
	healthpb.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(port.Listener(RPC)) }()
	defer server.Stop()

	for d, want := range map[Dialer]error{dialer: nil, newDialer(): auth.ErrWrongToken} {
		channel := must(d.Channel(address))
		defer channel.Close()
		_, err := healthpb.NewHealthClient(channel).Check(t.Context(), &healthpb.HealthCheckRequest{})
		if (err == nil) != (want == nil) || !errors.Is(channel.DialError(), want) {
			t.Errorf("call: %v; DialError: %v, want %v", err, channel.DialError(), want)
		}
	}
}

func TestCloseWithEndsARead(t *testing.T) {
	near, far := net.Pipe()
	defer far.Close()
	ctx, cancel := context.WithCancel(t.Context())
	conn := CloseWith(ctx, near)
	cancel()
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("Read: %v", err)
	}
}
