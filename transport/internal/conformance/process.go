package conformance

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/transport"
)

const (
	childVariable = "MUSTER_CONFORMANCE_CHILD"
	childSize     = 5<<20 + 1
)

// A Child is an endpoint in a process of its own, which offers memory to each link.
type Child struct {
	suite   *suite
	process *exec.Cmd
	address transport.Address
}

// Fork starts a child with the subject's endpoint and memory. It does so by running
// the calling test again in a new process, where Fork does not return.
func Fork(t *testing.T, subject Subject, attributes *syscall.SysProcAttr) *Child {
	s := newSuite(t, subject)
	if os.Getenv(childVariable) != "" {
		s.beChild()
	}
	listener := s.listen("127.0.0.1:0")
	socket, err := listener.(*net.TCPListener).File()
	s.must(err)
	defer socket.Close()
	defer listener.Close()
	executable, err := os.Executable()
	s.must(err)
	process := exec.Command(executable, "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	process.Env, process.SysProcAttr = append(os.Environ(), childVariable+"=1"), attributes
	process.ExtraFiles, process.Stdout, process.Stderr = []*os.File{socket}, os.Stderr, os.Stderr
	_, err = process.StdinPipe()
	s.must(err)
	s.must(process.Start())
	c := &Child{s, process, transport.Address{HostPort: listener.Addr().String(), Name: "child"}}
	t.Cleanup(c.Kill)
	return c
}

// beChild serves until the parent has gone.
func (s *suite) beChild() {
	socket := os.NewFile(3, "listener")
	listener, err := net.FileListener(socket)
	s.must(err)
	ready := make(chan struct{})
	endpoint := s.open(transport.Config{Name: "child", Listener: gate{listener, ready}})
	offered := s.area(endpoint, s.Memory, childContents())
	_, err = endpoint.Serve(service, func(link transport.Link) {
		region := s.register(endpoint, offered)
		for link.Send(s.ctx, binary.LittleEndian.AppendUint64(nil, uint64(region)), now) == nil {
			if _, err := link.Receive(s.ctx); err == nil {
				endpoint.Deregister(region)
			}
		}
	})
	s.must(err)
	close(ready)
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

// A gate is a listener that accepts nothing until it is opened.
type gate struct {
	net.Listener
	opened chan struct{}
}

func (g gate) Accept() (net.Conn, error) {
	<-g.opened
	return g.Listener.Accept()
}

func childContents() []byte {
	return bytes.Repeat([]byte("a child's bytes. "), childSize/17+1)[:childSize]
}

// Kill ends the child as a crash would. It may be called again.
func (c *Child) Kill() {
	_ = c.process.Process.Kill() // It may have ended.
	_ = c.process.Wait()
}

// A Visit is a link to a child, and room for what that offers.
type Visit struct {
	transport.Link
	suite *suite
	to    area
	piece transport.Piece
}

// Visit links a new endpoint of this process to the child.
func (c *Child) Visit(subject Subject) (*Visit, error) {
	s := newSuite(c.suite.T, subject)
	endpoint := s.open(transport.Config{Name: "parent", Silence: 30 * time.Second})
	link, err := endpoint.Dial(s.ctx, c.address, service)
	if err != nil {
		return nil, err
	}
	offer, err := link.Receive(s.ctx)
	s.must(err)
	v := &Visit{Link: link, suite: s, to: s.area(endpoint, s.Memory, make([]byte, childSize))}
	v.piece = transport.Piece{Local: s.register(endpoint, v.to), Remote: transport.Region(binary.LittleEndian.Uint64(offer)), Length: childSize}
	return v, nil
}

// Fetch reads all that the child offers. If that succeeds, it checks the bytes.
func (v *Visit) Fetch() error {
	v.suite.Helper()
	v.to.clear()
	err := v.Read(v.suite.ctx, []transport.Piece{v.piece}, now)
	if err == nil {
		v.suite.equal(v.to.bytes(), childContents())
	}
	return err
}

// Withdraw returns once the child has deregistered what it offered.
func (v *Visit) Withdraw() {
	v.suite.must(v.Send(v.suite.ctx, nil, now))
	_, err := v.Receive(v.suite.ctx)
	v.suite.must(err)
}

// anotherProcess reads from a real process, which then takes its memory back, or is killed.
func anotherProcess(s *suite) {
	child := Fork(s.T, s.Subject, nil)
	var visits [2]*Visit
	for i := range visits {
		var err error
		visits[i], err = child.Visit(s.Subject)
		s.must(err)
		s.must(visits[i].Fetch())
	}
	visits[0].Withdraw()
	s.wantFromName("child", visits[0].Fetch(), transport.ErrStale)
	s.must(visits[1].Fetch())

	// Its memory may still be mapped here, but nobody can say that it is good.
	child.Kill()
	s.wantFromName("child", visits[1].Fetch(), transport.ErrPeerLost)
}
