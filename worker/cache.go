package worker

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"sync"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
)

// cacheName is what an engine's address is published under.
const cacheName = "kvcache"

var cacheID = regexp.MustCompile(`^(.+)/(\d{1,9})/(\d{1,9})@([^@]+)$`)

// CachePeers names the engines that peers start with [Worker.StartCache], for a request's
// Peers. An id is ROLE/INSTANCE/RANK@GROUP, so engines of two groups are never taken for
// each other. To reach one of another group, have it pass on its [kvcache.Engine.Self].
func (w *Worker) CachePeers(peers ...Peer) []kvcache.Peer {
	engines := make([]kvcache.Peer, len(peers))
	for i, p := range peers {
		engines[i].ID = fmt.Sprintf("%s/%d/%d@%s", p.Role, p.Instance, p.Rank, w.identity.Order.Id.Group)
	}
	return engines
}

// StartCache starts the worker's KV-cache engine, which ends with the worker. The
// engines of a group or job name each other by [Worker.CachePeers], and need no addresses:
// they are looked up with [Worker.Find], and again after a restart or a move.
//
// The config needs only a Role; its ID and Resolve must be unset. GPU defaults to
// [Worker.OwnGPU], and so to host memory if that is simulated or there is none. Endpoint
// defaults to one that is opened with opts. A worker runs one engine at a time.
func (w *Worker) StartCache(ctx context.Context, config kvcache.Config, opts ...EndpointOption) (*kvcache.Engine, error) {
	engine, err := w.startCache(ctx, config, opts)
	if err != nil {
		return nil, fmt.Errorf("start the cache engine of %v: %w", w, err)
	}
	return engine, nil
}

func (w *Worker) startCache(ctx context.Context, config kvcache.Config, opts []EndpointOption) (engine *kvcache.Engine, err error) {
	if config.ID != "" || config.Resolve != nil {
		return nil, errors.New("the worker sets ID and Resolve; to choose them, use kvcache.New")
	} else if config.Endpoint != nil && len(opts) > 0 {
		return nil, errors.New("give either an Endpoint, or options for a new one")
	}
	if config.GPU == nil {
		if config.GPU, err = w.OwnGPU(); err != nil {
			return nil, err
		}
	}
	endpoint := config.Endpoint
	if endpoint == nil {
		if endpoint, err = w.OpenEndpoint(opts...); err != nil {
			return nil, err
		}
		defer func() {
			if err != nil {
				endpoint.Close()
			}
		}()
	}

	listed := &listedEndpoint{Endpoint: endpoint, worker: w, withdraw: func() {}}
	config.ID, config.Resolve, config.Endpoint = w.CachePeers(w.Self())[0].ID, w.resolveCache, listed
	if engine, err = kvcache.New(config); err != nil {
		return nil, err
	}
	if err = engine.Start(); err == nil {
		err = listed.publish(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, engine.Close())
	}
	return engine, nil
}

func (w *Worker) resolveCache(ctx context.Context, id string) ([]transport.Address, error) {
	parts := cacheID.FindStringSubmatch(id)
	if parts == nil || parts[4] != w.identity.Order.Id.Group {
		return nil, nil
	}
	instance, _ := strconv.Atoi(parts[2]) // The pattern admits only numbers that fit.
	rank, _ := strconv.Atoi(parts[3])
	address, err := w.Find(ctx, Peer{Role: parts[1], Instance: instance, Rank: rank}, cacheName)
	return []transport.Address{address}, err
}

// listedEndpoint is an endpoint as the worker's engine sees it. It keeps the published
// address true when the engine moves its listener, closes it, or is closed itself.
type listedEndpoint struct {
	transport.Endpoint
	worker *Worker

	mu       sync.Mutex
	withdraw func()
}

func (e *listedEndpoint) Serve(service string, handle func(transport.Link)) (func(), error) {
	if !e.worker.caching.CompareAndSwap(false, true) {
		return nil, errors.New("the worker has an engine already; give that one more caches, or close it")
	}
	stop, err := e.Endpoint.Serve(service, handle)
	if err != nil {
		e.worker.caching.Store(false)
		return nil, err
	}
	return sync.OnceFunc(func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.withdraw()
		stop()
		e.worker.caching.Store(false)
	}), nil
}

func (e *listedEndpoint) Listen(hostPort string) error {
	if err := e.Endpoint.Listen(hostPort); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), e.worker.setting.LinkTimeout)
	defer cancel()
	return e.publish(ctx)
}

func (e *listedEndpoint) publish(ctx context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.withdraw()
	if e.Address().HostPort == "" {
		return nil
	}
	withdraw, err := e.worker.Publish(ctx, cacheName, e.Address())
	if err == nil {
		e.withdraw = withdraw
	}
	return err
}
