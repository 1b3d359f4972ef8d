package core

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/internal/release"
	"github.com/muster/muster/transport"
)

var testKey = []byte("the key of these tests, which is long enough")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// serving opens an endpoint whose service "test" keeps each link until it ends.
func serving(t testing.TB, config transport.Config) *endpoint {
	return servingWith(t, config, Choice{TCP: true})
}

func servingWith(t testing.TB, config transport.Config, choice Choice) *endpoint {
	if config.Key = testKey; config.Listener == nil {
		config.Listen = "127.0.0.1:0"
	}
	e := must(Open(config, choice))
	t.Cleanup(func() { e.Close() })
	must(e.Serve("test", func(l transport.Link) { <-l.Done() }))
	return e.(*endpoint)
}

func TestOpenRefusesBadConfig(t *testing.T) {
	for want, config := range map[string]transport.Config{
		"needs at least 32":  {Key: []byte("short")},
		"either Listener or": {Key: testKey, Listen: "127.0.0.1:0"},
		"bad Advertise":      {Key: testKey, Advertise: "::1:80"},
		"peers cannot dial":  {Key: testKey, Advertise: "0.0.0.0:80"},
		"below the least":    {Key: testKey, Silence: -time.Second},
	} {
		config.Listener = must(net.Listen("tcp", "127.0.0.1:0"))
		if _, err := Open(config, Choice{TCP: true}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
		if err := config.Listener.Close(); !errors.Is(err, net.ErrClosed) {
			t.Errorf("%s: the listener was left open", want)
		}
	}
}

func TestOpenPicksNoAddressOfItsOwn(t *testing.T) {
	e := must(Open(transport.Config{Key: testKey}, Choice{TCP: true}))
	defer e.Close()
	if e.(*endpoint).port.listener != nil || e.Address().HostPort != "" {
		t.Errorf("with no address given, it listens on %v", e.Address())
	}
}

func TestADeviceThatIsNotThereIsRefused(t *testing.T) {
	e := serving(t, transport.Config{})
	l := must(e.Dial(t.Context(), e.Address(), "test"))
	_, register := e.Register(transport.Memory{Device: &transport.DeviceMemory{GPU: 999, Pointer: 1 << 40, Size: 1}})
	after := transport.After{GPU: 999, Event: 1}
	for _, err := range []error{register, l.Read(t.Context(), nil, after), l.Send(t.Context(), nil, after)} {
		if err == nil || !strings.Contains(err.Error(), "GPU 999") {
			t.Errorf("got %v", err)
		}
	}
}

// A tap records what an endpoint writes to the connections that it accepts.
type tap struct {
	net.Listener
	mu      sync.Mutex
	written []byte
}

type tappedConn struct {
	net.Conn
	tap *tap
}

func (l *tap) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return tappedConn{conn, l}, err
}

func (c tappedConn) Write(b []byte) (int, error) {
	c.tap.mu.Lock()
	c.tap.written = append(c.tap.written, b...)
	c.tap.mu.Unlock()
	return c.Conn.Write(b)
}

func TestEitherEndCanAskForEncryption(t *testing.T) {
	secret := []byte("the weights of the model")
	for _, asks := range [][2]bool{{false, false}, {true, false}, {false, true}} {
		wire := &tap{Listener: must(net.Listen("tcp", "127.0.0.1:0"))}
		near, far := serving(t, transport.Config{Encrypt: asks[0]}), serving(t, transport.Config{Encrypt: asks[1], Listener: wire})
		got := make([]byte, len(secret))
		err := must(near.Dial(t.Context(), far.Address(), "test")).Read(t.Context(), []transport.Piece{{
			Local:  must(near.Register(transport.Memory{Host: got})),
			Remote: must(far.Register(transport.Memory{Host: secret})),
			Length: int64(len(secret)),
		}}, transport.After{})
		if err != nil || !bytes.Equal(got, secret) {
			t.Fatalf("read %q, %v", got, err)
		}
		far.Close()
		if hidden := !bytes.Contains(wire.written, secret); hidden != (asks[0] || asks[1]) {
			t.Errorf("with Encrypt %v, hidden is %v", asks, hidden)
		}
	}
}

func TestListenerChecksTheKeyAndVersionItself(t *testing.T) {
	e := serving(t, transport.Config{})
	withoutKey := e.keys.ClientTLS(protocol)
	withoutKey.Certificates = nil
	for name, config := range map[string]*tls.Config{"no key": withoutKey, "another version": must(auth.NewKeysOf("distant 99-99", testKey)).ClientTLS(protocol)} {
		conn := tls.Client(must(net.Dial("tcp", e.Address().HostPort)), config)
		_ = writeMessage(conn, e.hello("test")) // The refusal may come before or after this.
		if err := readMessage(conn, new(datapb.Hello)); err == nil {
			t.Errorf("a dialler with %s was answered", name)
		}
		conn.Close()
	}
}

// between returns a link that an endpoint of one release has dialled to that of another, and the far end if there is one.
func between(t *testing.T, dials, serves release.Stamp) (transport.Link, <-chan transport.Link, error) {
	open := func(stamp release.Stamp) *endpoint {
		e := must(Open(transport.Config{Key: testKey}, Choice{TCP: true})).(*endpoint)
		t.Cleanup(func() { e.Close() })
		e.keys = must(auth.NewKeysOf(stamp, testKey))
		return e
	}
	far, accepted := open(serves), make(chan transport.Link, 1)
	must(far.Serve("test", func(l transport.Link) { accepted <- l; <-l.Done() }))
	must(0, far.Listen("127.0.0.1:0"))
	near, err := open(dials).Dial(t.Context(), far.Address(), "test")
	return near, accepted, err
}

func TestLinkHasTheHighestVersionOfBoth(t *testing.T) {
	for pair, want := range map[[2]release.Stamp]int{{"a 1-1", "b 1-2"}: 1, {"b 1-2", "a 1-1"}: 1, {"c 2-4", "d 1-3"}: 3} {
		near, far, err := between(t, pair[0], pair[1])
		if err != nil {
			t.Fatal(err)
		}
		if here, there := near.(*link).Agreed(), (<-far).(*link).Agreed(); here != want || there != want {
			t.Errorf("between %q, the ends speak %d and %d, want %d", pair, here, there, want)
		}
	}
	// Nobody must take it for a peer that may come back.
	_, _, err := between(t, "0.3.0 2-3", "0.1.0 1-1")
	if !errors.Is(err, errors.ErrUnsupported) || errors.Is(err, transport.ErrPeerLost) || !strings.Contains(err.Error(), "the peer is Muster 0.1.0") {
		t.Errorf("error = %v", err)
	}
}

func TestOldestStrangerMakesWay(t *testing.T) {
	e := serving(t, transport.Config{Silence: time.Hour})
	oldest, itsPeer := net.Pipe()
	e.addStranger(oldest)
	for range maxStrangers - 1 {
		conn, _ := net.Pipe()
		e.addStranger(conn)
	}
	must(e.Dial(t.Context(), e.Address(), "test"))
	if err := itsPeer.SetDeadline(time.Time{}); !errors.Is(err, io.ErrClosedPipe) {
		t.Error("the oldest connection is still open")
	}
}

func TestReadAllocatesNothingForAPiece(t *testing.T) {
	e := serving(t, transport.Config{})
	l := must(e.Dial(t.Context(), e.Address(), "test"))
	pieces := make([]transport.Piece, 10_000)
	local := must(e.Register(transport.Memory{Host: make([]byte, 2*len(pieces))}))
	remote := must(e.Register(transport.Memory{Host: make([]byte, 1)}))
	for i := range pieces {
		pieces[i] = transport.Piece{Local: local, LocalOffset: int64(2 * i), Remote: remote, Length: 1}
	}
	read := func() { must(0, l.Read(t.Context(), pieces, transport.After{})) }
	for range 2 * requestWindow { // Until every batch has grown.
		read()
	}
	if allocations := testing.AllocsPerRun(10, read); allocations > 20 {
		t.Errorf("%v allocations for a read of %d pieces", allocations, len(pieces))
	}
}

func TestNeighboursMergeOnEachSide(t *testing.T) {
	var b batch
	next := cursor{pieces: []transport.Piece{
		{Local: 1, LocalOffset: 0, Remote: 2, RemoteOffset: 50, Length: 10},
		{Local: 1, LocalOffset: 10, Remote: 2, RemoteOffset: 0, Length: 10},
		{Local: 1, LocalOffset: 20, Remote: 2, RemoteOffset: 10, Length: 10},
		{Local: 3, LocalOffset: 30, Remote: 2, RemoteOffset: 20, Length: 10},
	}}
	next.fill(&b)
	if !slices.Equal(b.spans, []span{{1, 0, 30}, {3, 30, 10}}) || !slices.Equal(b.remote, []span{{2, 50, 10}, {2, 0, 30}}) {
		t.Errorf("got local %v and remote %v", b.spans, b.remote)
	}
}
