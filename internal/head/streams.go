package head

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/muster/muster/internal/mux"
)

// Raft takes whoever answers at an address for the voter that it knows. A head whose folder
// was emptied would then vote as if it had all that it once acknowledged. So an id lasts only as
// long as its folder, raft's addresses are ID@HOST:PORT, and each connection starts with the id that it is for.

// salute comes before that id. A greeting for another id can stop a head, so noise must not pass for one.
const salute = "for head "

func server(id, address string) raft.Server {
	return raft.Server{ID: raft.ServerID(id), Address: raft.ServerAddress(id + "@" + address)}
}

// split parts one of raft's addresses. In the first releases, a head's id was its address.
func split(address raft.ServerAddress) (id, hostPort string) {
	if id, hostPort, found := strings.Cut(string(address), "@"); found {
		return id, hostPort
	}
	return string(address), string(address)
}

func addressOf(address raft.ServerAddress) string {
	_, hostPort := split(address)
	return hostPort
}

// raftStreams is a raft.StreamLayer. Its connections end when it is closed.
type raftStreams struct {
	self     raft.ServerAddress
	dialer   mux.Dialer
	accepted chan net.Conn
	ctx      context.Context
	cancel   context.CancelFunc
	// misled is set when another head than the one that was dialled has answered.
	misled atomic.Bool
}

func newRaftStreams(self raft.ServerAddress, dialer mux.Dialer) *raftStreams {
	s := &raftStreams{self: self, dialer: dialer, accepted: make(chan net.Conn)}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

func (s *raftStreams) Accept() (net.Conn, error) {
	select {
	case conn := <-s.accepted:
		return mux.CloseWith(s.ctx, conn), nil
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (s *raftStreams) Close() error { s.cancel(); return nil }

func (s *raftStreams) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	id, hostPort := split(address)
	conn, err := s.dialer.Dial(ctx, hostPort, mux.Raft)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var welcome bool
	if _, err = conn.Write(append(binary.BigEndian.AppendUint16([]byte(salute), uint16(len(id))), id...)); err == nil {
		err = binary.Read(conn, binary.BigEndian, &welcome)
	}
	if err == nil && !welcome {
		s.misled.Store(true)
		err = errors.New("the head there has another data folder")
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return mux.CloseWith(s.ctx, conn), nil
}

// Addr is what raft tells followers that the leader's address is.
func (s *raftStreams) Addr() net.Addr { return raftAddress(s.self) }

type raftAddress string

func (raftAddress) Network() string  { return "tcp" }
func (a raftAddress) String() string { return string(a) }

// admitRaft hands the port's raft connections to the replica of the moment, until ctx ends.
func (h *head) admitRaft(ctx context.Context, listener net.Listener) {
	var greetings sync.WaitGroup
	defer greetings.Wait()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		greetings.Go(func() {
			if !h.greet(ctx, conn) {
				conn.Close()
			}
		})
	}
}

// greet reports whether the replica has taken conn.
func (h *head) greet(ctx context.Context, conn net.Conn) bool {
	ctx, cancel := context.WithTimeout(ctx, h.Timing.Link)
	defer cancel()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var opening struct {
		Salute [len(salute)]byte
		Length uint16
	}
	if binary.Read(conn, binary.BigEndian, &opening) != nil || string(opening.Salute[:]) != salute {
		return false
	}
	id := make([]byte, opening.Length)
	_, err := io.ReadFull(conn, id)
	r := h.replica.Load()
	if err != nil || r == nil {
		return false
	}
	welcome := string(id) == r.id
	if !welcome && strings.HasPrefix(r.id, lonePrefix) && r.alone() {
		r.end(fmt.Errorf("other heads count %s as one of theirs, but %s holds a cluster that this head has founded alone: "+
			"to join them, start it on an empty folder with --standby; to keep the new cluster, stop them", h.address, h.dir.Path()))
	}
	if binary.Write(conn, binary.BigEndian, welcome) != nil || !welcome {
		return false
	}
	select {
	case r.streams.accepted <- conn:
		return true
	case <-r.streams.ctx.Done():
		return false
	}
}
