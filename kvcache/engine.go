package kvcache

import (
	"fmt"
	"slices"
	"sync"

	"github.com/muster/muster/transport"
)

const service = "kvcache"

// A Role says which way an engine moves blocks.
type Role string

// The roles of an engine.
const (
	Prefill Role = "prefill" // Pushes blocks.
	Decode  Role = "decode"  // Expects blocks.
	Mixed   Role = "mixed"   // Does both.
)

// An Engine moves the blocks of its caches to and from the engines of peers. It
// and all that it returns are safe for concurrent use.
type Engine struct {
	endpoint transport.Endpoint
	role     Role
	running  sync.WaitGroup
	closing  sync.Mutex

	// mu guards the state of the engine, and of its caches, peers and transfers.
	// It is never held while waiting for a peer.
	mu       sync.Mutex
	detach   []func()
	closed   bool
	caches   []*Cache
	peers    []*peer
	dials    map[transport.Address]*dial
	expected map[string]*Arrival
	lastPush uint64
}

// NewEngine starts an engine, which peers reach at the endpoint's address. An
// endpoint carries at most one. The engine ends with its endpoint, and then
// gives the memory that it allocated back to the system.
func NewEngine(endpoint transport.Endpoint, role Role) (*Engine, error) {
	if role != Prefill && role != Decode && role != Mixed {
		return nil, fmt.Errorf("start kvcache engine: %w %q: want %s, %s or %s", ErrRole, role, Prefill, Decode, Mixed)
	}
	e := &Engine{endpoint: endpoint, role: role, dials: map[transport.Address]*dial{}, expected: map[string]*Arrival{}}
	e.mu.Lock()
	defer e.mu.Unlock()
	// The application may not know yet, so its slices must not crash it.
	forget, err := endpoint.OnClose(func() { e.shut((*transport.Buffer).Discard) })
	if err != nil {
		return nil, fmt.Errorf("start kvcache engine: %w", err)
	}
	stop, err := endpoint.Serve(service, func(link transport.Link) {
		if p, err := e.addPeer(link); err == nil {
			<-p.gone
		}
	})
	if err != nil {
		forget()
		return nil, fmt.Errorf("start kvcache engine: %w", err)
	}
	e.detach = []func(){stop, forget}
	return e, nil
}

// Address is what peers name this engine by.
func (e *Engine) Address() transport.Address { return e.endpoint.Address() }

// Close ends every transfer and link, and frees the caches that the engine
// allocated. It leaves the endpoint open, and may be called again.
func (e *Engine) Close() error {
	e.shut((*transport.Buffer).Free)
	return nil
}

func (e *Engine) shut(release func(*transport.Buffer)) {
	e.closing.Lock()
	defer e.closing.Unlock()
	e.mu.Lock()
	e.closed = true
	peers := slices.Clone(e.peers)
	for _, detach := range e.detach {
		detach()
	}
	e.mu.Unlock()

	for _, p := range peers {
		p.link.Close()
	}
	e.running.Wait()
	for _, c := range e.caches {
		c.deregister()
		if c.owned != nil {
			release(c.owned)
		}
	}
}
