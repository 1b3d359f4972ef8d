package mux

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"testing"

	"go.uber.org/zap"
)

// recording is a peer that says what it has to say, and keeps what it is told.
type recording struct {
	net.Conn
	says   io.Reader
	heard  bytes.Buffer
	closed bool
}

func (r *recording) Read(b []byte) (int, error)  { return r.says.Read(b) }
func (r *recording) Write(b []byte) (int, error) { return r.heard.Write(b) }
func (r *recording) Close() error                { r.closed = true; return nil }
func (r *recording) RemoteAddr() net.Addr        { return &net.TCPAddr{} }

// No fixed bytes can prove the token, so the port must hang up on all.
func FuzzStranger(f *testing.F) {
	keys := newDialer().Keys
	hello := &recording{says: bytes.NewReader(nil)}
	_ = tls.Client(hello, keys.ClientTLS(Link)).HandshakeContext(context.Background()) // Nobody answers.
	f.Add(hello.heard.Bytes())
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Add([]byte("\x16\x03\x01\x00\x04\x01\xff\xff\xff"))
	port := Serve(must(net.Listen("tcp", anyPort)), keys, zap.NewNop(), Link)
	defer port.Close()
	admitted := make(chan net.Conn, 1)
	go func() {
		conn, _ := port.Listener(Link).Accept()
		admitted <- conn
	}()
	f.Fuzz(func(t *testing.T, stream []byte) {
		peer := &recording{says: bytes.NewReader(stream)}
		g := port.lobby.seat(t.Context(), peer)
		defer port.lobby.leave(g)
		if port.admit(t.Context(), tls.Server(g, port.tls)); !peer.closed || len(admitted) > 0 {
			t.Fatal("a stranger was let in")
		}
	})
}

func FuzzParseAddresses(f *testing.F) {
	for _, text := range []string{"10.0.0.1:7400", "head-1, head-2:1", "[fd00::1]:7400,::1", "[fe80::1%eth0]", ":1", "a:65536", "::%]"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		addresses, _ := ParseAddresses(text)
		for _, address := range addresses {
			// An empty host would be the wildcard.
			if again, err := ParseAddress(address, "1"); again != address || Host(address) == "" {
				t.Fatalf("%q reads back as %q, %v", address, again, err)
			}
		}
	})
}
