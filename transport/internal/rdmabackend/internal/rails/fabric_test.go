package rails

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

const (
	timeout = 5 * time.Second
	// Keys are a base plus the NIC's position.
	localKey, remoteKey, flushKey, revokedKey = 100, 200, 300, 400
	scratch                                   = 1 << 40
)

// A fabric is a double of two machines and the wires between them. Addresses are
// indices of their memories. It shows what no real device does on demand: data
// that the GPU does not see yet, and writes that land late.
type fabric struct {
	*testing.T
	*Set
	wires []*wire

	mu            sync.Mutex
	local, remote []byte
	// gpu holds data back from local memory until its NIC is read from.
	gpu bool
	// mishap, unless it is nil, may choose a failure for a chain.
	mishap func() verbs.Status
	notes  []string
	// calls counts polls and armings.
	calls int
}

// A wire is a pair of NICs.
type wire struct {
	*fabric
	nic        int
	maxMessage uint32
	// dead wires carry nothing, and do not say so.
	dead  bool
	conns []*conn
	// carried has each chain that has arrived.
	carried [][]verbs.Request
	unseen  []verbs.Request
}

type chain struct {
	id       uint64
	requests []verbs.Request
}

type conn struct {
	*wire
	pending                       []chain
	done                          []verbs.Completion
	events                        chan struct{}
	armed, broken, closed, fenced bool
}

func newFabric(t *testing.T, size int, maxMessages ...uint32) *fabric {
	f := &fabric{T: t, local: make([]byte, size), remote: make([]byte, size)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(f.remote[:min(size, 65521)])
	for filled := 65521; filled < size; {
		filled += copy(f.remote[filled:], f.remote[:filled])
	}
	var conns []Conn
	for nic, maxMessage := range maxMessages {
		w := &wire{fabric: f, nic: nic, maxMessage: maxMessage}
		f.wires, conns = append(f.wires, w), append(conns, w.dial())
	}
	f.Set = Start(conns, timeout, func(note string) { f.locked(func() { f.notes = append(f.notes, note) }) })
	t.Cleanup(f.Close)
	return f
}

func (f *fabric) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func keys(base uint32) []uint32 { return []uint32{base, base + 1, base + 2} }

func (f *fabric) segment(pieces ...transport.Piece) Segment {
	s := Segment{Local: &Memory{Keys: keys(localKey)}, Remote: &Memory{Keys: keys(remoteKey)}, Pieces: pieces}
	if f.gpu {
		s.Local.Flush = &Flush{Keys: keys(flushKey)}
	}
	return s
}

func run(at, length int) transport.Piece {
	return transport.Piece{LocalOffset: int64(at), RemoteOffset: int64(at), Length: int64(length)}
}

func (f *fabric) start(ctx context.Context, op verbs.Op, segments ...Segment) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f.Move(ctx, op, segments) }()
	return result
}

// arrives waits for a transfer, and checks that a range is then the same at both ends.
func (f *fabric) arrives(result <-chan error, at, length int) {
	f.Helper()
	if err := <-result; err != nil {
		f.Fatal(err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !bytes.Equal(f.local[at:at+length], f.remote[at:at+length]) {
		f.Fatal("the wrong bytes arrived")
	}
}

func (w *wire) dial() *conn {
	c := &conn{wire: w, events: make(chan struct{}, 1)}
	w.conns = append(w.conns, c)
	return c
}

func (w *wire) cut() { w.locked(func() { w.dead = true }) }

// mend delivers what was under way, even the writes of connections that are closed at this end.
func (w *wire) mend() {
	w.locked(func() {
		w.dead = false
		for _, c := range w.conns {
			c.deliver()
		}
	})
}

func (c *conn) deliver() {
	for ; !c.dead && !c.broken && !c.fenced && len(c.pending) > 0; c.pending = c.pending[1:] {
		next, status := c.pending[0], verbs.Success
		if c.mishap != nil {
			status = c.mishap()
		}
		for _, r := range next.requests {
			if r.RemoteKey == revokedKey {
				status = verbs.RemoteAccess
			}
			if status == verbs.Success && (!c.closed || r.Op == verbs.Write) {
				c.carry(r)
			}
		}
		c.carried, c.broken = append(c.carried, next.requests), status != verbs.Success
		c.complete(next.id, status)
	}
}

func (c *conn) carry(r verbs.Request) {
	if r.LocalKey != uint32(localKey+c.nic) || r.RemoteKey != uint32(remoteKey+c.nic) || r.Length == 0 || r.Length > c.maxMessage {
		c.Errorf("NIC %d cannot take %+v", c.nic, r)
	}
	switch {
	case r.Local == scratch:
	case r.Op == verbs.Write:
		copy(c.remote[r.Remote:][:r.Length], c.local[r.Local:])
	case c.gpu:
		c.unseen = append(c.unseen, r)
	default:
		copy(c.local[r.Local:][:r.Length], c.remote[r.Remote:])
	}
}

func (c *conn) complete(id uint64, status verbs.Status) {
	if c.done = append(c.done, verbs.Completion{ID: id, Status: status}); c.armed {
		c.armed = false
		select {
		case c.events <- struct{}{}:
		default:
		}
	}
}

func (c *conn) String() string          { return fmt.Sprint("wire", c.nic) }
func (c *conn) Events() <-chan struct{} { return c.events }
func (c *conn) Close()                  { c.locked(func() { c.closed = true }) }

func (c *conn) Lane() Lane {
	return Lane{Local: c.nic, Remote: c.nic, MaxMessage: c.maxMessage, Batches: Window, Scratch: scratch, ScratchKey: uint32(localKey + c.nic)}
}

func (c *conn) Post(id uint64, requests []verbs.Request) error {
	c.locked(func() {
		if c.pending = append(c.pending, chain{id, slices.Clone(requests)}); len(requests) > verbs.MaxChain || len(c.pending) > Window || c.closed {
			c.Errorf("a chain of %d, with %d pending; closed: %t", len(requests), len(c.pending), c.closed)
		}
		c.deliver()
	})
	return nil
}

func (c *conn) PostLoopback(id uint64, requests []verbs.Request) error {
	c.locked(func() {
		if r := requests[0]; r.Op != verbs.Read || r.RemoteKey != uint32(flushKey+c.nic) || r.Local != scratch || r.Remote >= uint64(len(c.local)) {
			c.Errorf("%+v flushes nothing", r)
		}
		for _, r := range c.unseen {
			copy(c.local[r.Local:][:r.Length], c.remote[r.Remote:])
		}
		c.unseen = nil
		c.complete(id, verbs.Success)
	})
	return nil
}

func (c *conn) Arm() error {
	c.locked(func() { c.armed, c.calls = true, c.calls+1 })
	return nil
}

func (c *conn) Poll() (done []verbs.Completion, _ error) {
	c.locked(func() { done, c.done, c.calls = c.done, nil, c.calls+1 })
	return done, nil
}

func (c *conn) Redial(context.Context) (Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dead {
		return nil, errors.New("the port is down")
	}
	c.fenced = true
	return c.dial(), nil
}

func (c *conn) Fence(context.Context) error {
	c.locked(func() { c.fenced = true })
	return nil
}
