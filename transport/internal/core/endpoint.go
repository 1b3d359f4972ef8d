package core

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/seal"
)

const (
	defaultTimeout = 5 * time.Second
	minTimeout     = 10 * time.Millisecond
)

var errEndpointClosed = fmt.Errorf("the endpoint is %w", transport.ErrClosed)

type endpoint struct {
	seal.Mark
	name       string
	generation uint64
	keys       *auth.Keys
	encrypt    bool
	timeout    time.Duration
	log        *zap.Logger
	regions    *registry
	choice     Choice
	dialPeer   func(context.Context, string) (net.Conn, error) // It may be nil.
	meter      atomic.Pointer[meter.Meter]
	slots      chan *slot // The idle ones.

	life      context.Context // Ends when Close begins.
	end       context.CancelFunc
	running   sync.WaitGroup
	closeOnce sync.Once

	mu        sync.Mutex
	port      port
	services  map[string]func(transport.Link)
	onClose   map[*func()]struct{}
	links     map[*link]struct{}
	logged    []string   // Notes.
	strangers []net.Conn // Accepted but not yet authenticated, oldest first.
}

// Open starts an endpoint.
func Open(config transport.Config, choice Choice) (transport.Endpoint, error) {
	e, err := newEndpoint(&config, choice)
	if err != nil {
		return nil, Refuse(config, choice, err)
	}
	return e, nil
}

// Refuse is the failure to open an endpoint: it closes what that would have taken over.
func Refuse(config transport.Config, choice Choice, cause error) error {
	if config.Listener != nil {
		config.Listener.Close()
	}
	choice.close()
	return fmt.Errorf("open endpoint: %w", cause)
}

func newEndpoint(config *transport.Config, choice Choice) (*endpoint, error) {
	if config.Listener != nil && config.Listen != "" {
		return nil, errors.New("set either Listener or Listen")
	}
	keys, err := auth.NewKeys(config.Key)
	if err != nil {
		return nil, fmt.Errorf("bad key: %w", err)
	}
	if config.Silence == 0 {
		config.Silence = defaultTimeout
	} else if config.Silence < minTimeout {
		return nil, fmt.Errorf("the Silence is %s, below the least of %s", config.Silence, minTimeout)
	}
	if config.Logger == nil {
		config.Logger = zap.NewNop()
	}
	e := &endpoint{
		name:       config.Name,
		generation: rand.Uint64() | 1,
		keys:       keys,
		encrypt:    config.Encrypt,
		timeout:    config.Silence,
		log:        config.Logger,
		regions:    newRegistry(choice.Backends),
		choice:     choice,
		dialPeer:   config.Dial,
		slots:      make(chan *slot, maxIdleSlots),
		links:      map[*link]struct{}{},
		services:   map[string]func(transport.Link){},
		onClose:    map[*func()]struct{}{},
	}
	e.life, e.end = context.WithCancel(context.Background())
	return e, e.openPort(config)
}

func (e *endpoint) Backends() (names []string) {
	for _, backend := range e.choice.Backends {
		names = append(names, backend.Name())
	}
	if e.choice.TCP {
		names = append(names, TCP)
	}
	return names
}

func (e *endpoint) Alloc(size int64) (*transport.Buffer, error) {
	for _, backend := range e.choice.Backends {
		if allocator, ok := backend.(Allocator); ok {
			return allocator.Alloc(size)
		}
	}
	return transport.Alloc(size)
}

func (e *endpoint) Register(memory transport.Memory) (transport.Region, error) {
	if !e.enter() {
		return 0, errEndpointClosed
	}
	defer e.running.Done()
	region, err := e.regions.add(memory, false)
	if err != nil {
		return 0, fmt.Errorf("register %d bytes: %w", memory.Size(), err)
	}
	return region, nil
}

func (e *endpoint) Deregister(region transport.Region) {
	e.regions.remove(region)
	e.mu.Lock()
	defer e.mu.Unlock()
	for l := range e.links {
		l.revoke(region)
	}
}

func (e *endpoint) Serve(service string, handle func(transport.Link)) (func(), error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.life.Err() != nil:
		return nil, errEndpointClosed
	case service == "" || handle == nil:
		return nil, errors.New("a service needs a name and a handler")
	case e.services[service] != nil:
		return nil, fmt.Errorf("%s already serves %q; open another endpoint for a second one", e.address(), service)
	}
	e.services[service] = handle
	return sync.OnceFunc(func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.services, service)
	}), nil
}

func (e *endpoint) OnClose(end func()) (func(), error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.life.Err() != nil {
		return nil, errEndpointClosed
	}
	e.onClose[&end] = struct{}{}
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.onClose, &end)
	}, nil
}

func (e *endpoint) Close() error {
	e.closeOnce.Do(func() {
		e.mu.Lock()
		e.end()
		e.closePort()
		ends := slices.Collect(maps.Keys(e.onClose))
		e.mu.Unlock()

		e.running.Wait()
		for len(e.slots) > 0 {
			e.freeSlot(<-e.slots)
		}
		e.regions.close()
		e.choice.close()
		for _, end := range ends {
			(*end)()
		}
	})
	return nil
}

// enter has Close wait for a call of e.running.Done, unless Close has begun.
func (e *endpoint) enter() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.life.Err() != nil {
		return false
	}
	e.running.Add(1)
	return true
}
