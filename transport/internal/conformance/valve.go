package conformance

import (
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"

	"github.com/muster/muster/transport"
)

// A valve is a proxy for one connection to an endpoint, which can hold back what that endpoint sends.
type valve struct {
	allowance atomic.Int64  // Bytes that may yet pass.
	holding   chan struct{} // Closed once bytes are being held back.
	opened    chan struct{}
	open      func() // Lets everything pass from now on.
}

// valvedPair links two endpoints through a valve in front of the far one.
func (s *suite) valvedPair(near transport.Config) (pair, *valve) {
	front, behind := s.listen("127.0.0.1:0"), s.listen("127.0.0.1:0")
	v := &valve{holding: make(chan struct{}), opened: make(chan struct{})}
	v.allowance.Store(math.MaxInt64)
	v.open = sync.OnceFunc(func() {
		v.allowance.Store(math.MaxInt64)
		close(v.opened)
	})
	var running sync.WaitGroup
	running.Go(func() { v.run(front, behind.Addr().String()) })
	s.Cleanup(func() {
		front.Close()
		v.open()
		running.Wait()
	})
	far := s.open(transport.Config{Name: "far", Listener: behind, Advertise: front.Addr().String()})
	return s.link(s.open(near), far), v
}

func (v *valve) run(front net.Listener, behind string) {
	outer, err := front.Accept()
	if err != nil {
		return
	}
	defer outer.Close()
	inner, err := net.Dial("tcp", behind)
	if err != nil {
		return
	}
	_ = inner.(*net.TCPConn).SetReadBuffer(256 << 10) // So that holding back soon stalls the sender.
	var inward sync.WaitGroup
	inward.Go(func() {
		defer inner.Close()
		_, _ = io.Copy(inner, outer) // The endpoints see any failure for themselves.
	})
	buffer := make([]byte, 64<<10)
	for err == nil {
		var n int
		n, err = inner.Read(buffer)
		if v.allowance.Add(-int64(n)) < 0 {
			close(v.holding)
			<-v.opened
			v.allowance.Store(math.MaxInt64)
		}
		if _, failed := outer.Write(buffer[:n]); failed != nil {
			break
		}
	}
	outer.Close()
	inward.Wait()
}

// stall starts a read, and returns once it is stuck part of the way. A back end
// whose bytes do not cross its listener's connections finishes the read instead.
func (v *valve) stall(read func() error) <-chan error {
	v.allowance.Store(1 << 20)
	returned := make(chan struct{})
	result := inBackground(func() error {
		defer close(returned)
		return read()
	})
	select {
	case <-v.holding:
	case <-returned:
	}
	return result
}
