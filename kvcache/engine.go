package kvcache

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/kvcache/internal/plan"
	"github.com/muster/muster/transport"
)

const service = "kvcache"

// An Engine moves the blocks of one rank's caches to and from the engines of
// peers. It and all that it returns are safe for concurrent use.
type Engine struct {
	config     Config
	id         string
	generation uint64
	life       context.Context // Ends when the engine closes.
	end        context.CancelFunc
	running    sync.WaitGroup

	// Set by Start.
	endpoint transport.Endpoint
	device   *cuda.Device
	detach   []func()

	// control is held, before mu, by the calls that register or free memory, or start, switch or close the engine.
	control sync.Mutex

	// mu guards the state of the engine, and of its caches, links and transfers.
	// It is never held while waiting for a peer or a GPU.
	mu        sync.Mutex
	started   bool
	role      Role
	nextRole  Role // Differs only during SwitchRole. New work must suit both.
	caches    map[int]*Cache
	keys      map[string]named
	lastCache int
	links     map[string][]*link             // By the peer's id, oldest first.
	known     map[string][]transport.Address // From Link, until Unlink.
	dials     map[string]*dial
	expected  map[string]*Arrival
	offered   map[string]*Departure
	missed    missedLog
	lastLeg   uint64
	chunks    []*plan.Chunk // Spare ones.
}

// New checks a configuration, and returns an engine that has yet to be started.
func New(config Config) (*Engine, error) {
	if err := config.check(); err != nil {
		return nil, fmt.Errorf("new kvcache engine: %w", err)
	}
	if config.Key = slices.Clone(config.Key); config.GPU != nil {
		config.GPU = new(*config.GPU)
	}
	e := &Engine{
		config: config, id: config.ID, role: config.Role, nextRole: config.Role, generation: rand.Uint64(),
		caches: map[int]*Cache{}, keys: map[string]named{},
		links: map[string][]*link{}, known: map[string][]transport.Address{}, dials: map[string]*dial{},
		expected: map[string]*Arrival{}, offered: map[string]*Departure{},
	}
	e.life, e.end = context.WithCancel(context.Background())
	return e, nil
}

// Start opens the engine's device, endpoint and listener. It may be tried again
// after an error, and does nothing for an engine that is running.
func (e *Engine) Start() error {
	e.control.Lock()
	defer e.control.Unlock()
	err := e.check()
	if errors.Is(err, ErrNotStarted) {
		err = e.start()
	}
	if err != nil {
		return fmt.Errorf("start kvcache engine %s: %w", e.id, err)
	}
	return nil
}

func (e *Engine) start() (err error) {
	if e.config.GPU != nil {
		if e.device, err = cuda.Open(*e.config.GPU); err != nil {
			return err
		}
	}
	endpoint := e.config.Endpoint
	if endpoint == nil {
		if endpoint, err = e.config.openEndpoint(); err != nil {
			return err
		}
		e.detach = append(e.detach, func() { endpoint.Close() })
	}
	e.mu.Lock() // A peer that dials at once waits for this.
	if err = e.attach(endpoint); err == nil {
		e.endpoint, e.started = endpoint, true
	}
	e.mu.Unlock()
	if err != nil {
		e.leaveEndpoint()
	}
	return err
}

func (e *Engine) attach(endpoint transport.Endpoint) error {
	stop, err := endpoint.Serve(service, e.accept)
	if err != nil {
		return err
	}
	e.detach = append(e.detach, stop)
	if e.config.Endpoint == nil {
		return nil
	}
	// The application may not know yet, so its slices must not crash it.
	forget, err := endpoint.OnClose(func() { _ = e.shut((*transport.Buffer).Discard) }) // Nobody is there to be told.
	if err != nil {
		return err
	}
	if e.detach = append(e.detach, forget); e.config.Listen == "" {
		return nil
	}
	return endpoint.Listen(e.config.Listen)
}

func (e *Engine) leaveEndpoint() {
	for _, detach := range slices.Backward(e.detach) {
		detach()
	}
	e.detach = nil
}

// usable needs the engine's mutex, and check takes it.
func (e *Engine) usable() error {
	switch {
	case e.life.Err() != nil:
		return errEngineClosed
	case !e.started:
		return fmt.Errorf("the engine is %w: call Start first", ErrNotStarted)
	}
	return nil
}

func (e *Engine) check() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.usable()
}

// Self is what peers name this engine by. It has no address while the engine has no listener.
func (e *Engine) Self() Peer {
	self := Peer{ID: e.id}
	if e.check() == nil {
		if address := e.endpoint.Address(); address.HostPort != "" {
			self.Addresses = []transport.Address{address}
		}
	}
	return self
}

// Close ends every transfer and link, frees the caches that the engine allocated,
// and closes the endpoint if the engine opened it. It waits for no peer, and may
// be called again. An engine also ends with a [Config.Endpoint]; slices of host
// memory that it allocated then lose their contents, but stay valid until Close.
func (e *Engine) Close() error { return e.shut((*transport.Buffer).Free) }

func (e *Engine) shut(release func(*transport.Buffer)) (err error) {
	e.control.Lock()
	defer e.control.Unlock()
	e.mu.Lock()
	e.end()
	for id := range e.links {
		e.dropLinks(id, errEngineClosed)
	}
	for _, c := range e.caches {
		c.removeKeys()
		c.abortTransfers(errEngineClosed)
	}
	e.mu.Unlock()

	e.running.Wait()
	for _, c := range e.caches {
		err = errors.Join(err, c.memory.release(e, release))
	}
	e.leaveEndpoint()
	return err
}
