package kvcache

import (
	"context"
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
	e := &Engine{endpoint: endpoint, role: role, expected: map[string]*Arrival{}}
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

// Link links the engine to a peer's, unless they are linked already. Transfers
// link by themselves; calling it first takes the handshake off the first request.
func (e *Engine) Link(ctx context.Context, address transport.Address) error {
	_, err := e.peerAt(ctx, address)
	return err
}

func (e *Engine) peerAt(ctx context.Context, address transport.Address) (*peer, error) {
	e.mu.Lock()
	p, closed := e.findPeer(address), e.closed
	e.mu.Unlock()
	if closed {
		return nil, errEngineClosed
	}
	if p != nil {
		return p, nil
	}
	// Two engines that dial each other at once get two links, and both work.
	link, err := e.endpoint.Dial(ctx, address, service)
	if err != nil {
		return nil, err
	}
	if p, err = e.addPeer(link); err != nil {
		link.Close()
		return nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	p.dialled = address
	return p, nil
}

func (e *Engine) findPeer(address transport.Address) *peer {
	for _, p := range slices.Backward(e.peers) {
		if p.link.Err() == nil && p.answersTo(address) {
			return p
		}
	}
	return nil
}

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
