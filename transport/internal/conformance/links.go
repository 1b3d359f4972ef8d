package conformance

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/muster/muster/transport"
)

func noticesInOrder(s *suite) {
	p := s.pair()
	if p.link.Peer() != p.far.Address() || p.back.Peer() != p.near.Address() || p.link.Backend() != p.near.Backends()[0] {
		s.Fatalf("the link joins %v and %v over %s", p.link.Peer(), p.back.Peer(), p.link.Backend())
	}
	all := random(transport.MaxNotice + 1)
	s.wantFrom(p.far, p.link.Send(s.ctx, all, now), transport.ErrOutOfRange)
	notices := [][]byte{all[1:]}
	for size := range 500 {
		notices = append(notices, all[size:][:size])
	}
	sent := inBackground(func() (err error) {
		var reused []byte
		for _, notice := range notices {
			reused = append(reused[:0], notice...)
			err = errors.Join(err, p.link.Send(s.ctx, reused, now))
		}
		return err
	})
	for _, want := range notices {
		got, err := p.back.Receive(s.ctx)
		s.must(err)
		s.equal(got, want)
	}
	s.must(<-sent)
}

// unreceivedNotices checks that they are bounded, hold up no read, and outlast the link.
func unreceivedNotices(s *suite) {
	p := s.pair()
	sent := 0
	for ; ; sent++ {
		ctx, cancel := context.WithTimeout(s.ctx, 50*time.Millisecond)
		err := p.link.Send(ctx, []byte{byte(sent)}, now)
		cancel()
		if err != nil {
			s.wantFrom(p.far, err, context.DeadlineExceeded)
			break
		}
		if sent > 100_000 {
			s.Fatal("Send never waits for the receiver")
		}
	}
	s.works(p)
	p.link.Close()
	for i := 0; ; i++ {
		notice, err := p.back.Receive(s.ctx)
		if err != nil && i >= sent {
			s.wantFrom(p.near, err, transport.ErrPeerLost)
			return
		}
		s.must(err)
		s.equal(notice, []byte{byte(i)})
	}
}

func services(s *suite) {
	near, far := s.open(transport.Config{Name: "near"}), s.open(transport.Config{Name: "far"})
	stop, err := far.Serve(service, func(transport.Link) {})
	s.must(err)
	if _, err := far.Serve(service, func(transport.Link) {}); err == nil {
		s.Fatal("a service was served twice")
	}
	_, err = near.Dial(s.ctx, far.Address(), "another")
	s.wantFrom(far, err, transport.ErrNoService)

	link, err := near.Dial(s.ctx, far.Address(), service)
	s.must(err)
	_, err = link.Receive(s.ctx) // The handler has returned, which closes the link.
	s.wantFrom(far, err, transport.ErrPeerLost)

	stop()
	_, err = near.Dial(s.ctx, far.Address(), service)
	s.wantFrom(far, err, transport.ErrNoService)
}

func linkToSelf(s *suite) {
	endpoint := s.open(transport.Config{Name: "self"})
	s.works(s.link(endpoint, endpoint))
	endpoint = s.open(transport.Config{Name: "deaf"})
	s.must(endpoint.Listen(""))
	s.works(s.link(endpoint, endpoint))
}

func overIPv6(s *suite) {
	probe, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		s.Skip("this machine has no IPv6 loopback:", err)
	}
	probe.Close()
	s.works(s.link(s.open(transport.Config{Name: "near"}), s.open(transport.Config{Name: "far", Listener: s.listen("[::1]:0")})))
}

func movingListener(s *suite) {
	near := s.open(transport.Config{Name: "near"})
	far, err := s.Open(transport.Config{Name: "far", Key: []byte(key), Silence: time.Hour})
	s.must(err)
	s.Cleanup(func() { far.Close() })
	dialling := s.link(far, near)
	s.works(pair{near: near, far: far, link: dialling.back}) // An endpoint that only dials can be read.

	s.must(far.Listen("127.0.0.1:0"))
	first, p := far.Address(), s.link(near, far)
	s.must(far.Listen(first.HostPort))
	if far.Listen(near.Address().HostPort) == nil || far.Listen("no port") == nil || far.Address() != first {
		s.Fatalf("after it was told to listen where it cannot, %v is at %v", first, far.Address())
	}
	s.must(far.Listen("127.0.0.1:0"))
	second := far.Address()
	s.works(s.link(near, far))
	s.must(far.Listen(""))
	if second.HostPort == first.HostPort || second.Generation != first.Generation || far.Address().HostPort != "" {
		s.Fatalf("it moved from %#v to %#v, and then closed as %#v", first, second, far.Address())
	}
	_, err = far.Serve(service, func(transport.Link) { s.Error("a closed listener took a link") })
	s.must(err)
	for _, old := range []transport.Address{first, second} {
		ctx, cancel := context.WithTimeout(s.ctx, s.second) // Another test may have the port by now.
		if _, err = near.Dial(ctx, old, service); err == nil {
			s.Errorf("%v still answers", old)
		}
		cancel()
	}
	s.works(p)
}

// A spy is a listener that tells where its connections come from.
type spy struct {
	net.Listener
	from chan net.Addr
}

func (l spy) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.from <- conn.RemoteAddr()
	}
	return conn, err
}

func localAddress(s *suite) {
	listener := spy{s.listen("127.0.0.1:0"), make(chan net.Addr, 8)}
	near, far := s.open(transport.Config{Name: "near"}), s.open(transport.Config{Name: "far", Listener: listener})
	_, err := far.Serve(service, func(transport.Link) {})
	s.must(err)
	address := far.Address()
	address.Via = "127.0.0.7:80"
	if _, err = near.Dial(s.ctx, address, service); err == nil || !strings.Contains(err.Error(), "bad local address") {
		s.Fatalf("got %v", err)
	}
	address.Via = "127.0.0.7"
	_, err = near.Dial(s.ctx, address, service)
	s.must(err)
	if from := (<-listener.from).(*net.TCPAddr); from.IP.String() != address.Via {
		s.Fatalf("the link came from %v", from)
	}
}

func wrongKey(s *suite) {
	stranger, far := s.open(transport.Config{Name: "stranger", Key: []byte("not " + key)}), s.open(transport.Config{Name: "far"})
	_, err := far.Serve(service, func(transport.Link) { s.Error("a stranger was served") })
	s.must(err)
	_, err = stranger.Dial(s.ctx, far.Address(), service)
	s.wantFrom(far, err, transport.ErrWrongKey)
}

func noiseOnThePort(s *suite) {
	p := s.pair()
	connect := func() *net.TCPConn {
		conn, err := net.Dial("tcp", p.far.Address().HostPort)
		s.must(err)
		s.Cleanup(func() { conn.Close() })
		return conn.(*net.TCPConn)
	}
	connect() // This one stays half open.
	for _, noise := range [][]byte{nil, []byte("GET / HTTP/1.1\r\n\r\n"), {22, 3, 1, 255, 255}, random(1 << 16)} {
		conn := connect()
		_, _ = conn.Write(noise) // The endpoint may hang up at any point.
		_ = conn.CloseWrite()
		const alertSize = 7
		if answer, _ := io.ReadAll(conn); len(answer) > alertSize {
			s.Fatalf("noise was answered with %q", answer)
		}
	}
	s.works(p)
	s.works(s.link(p.near, p.far))
}
