package weights

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/transport"
)

var errReceiverClosed = fmt.Errorf("the receiver is %w", transport.ErrClosed)

// A Receiver holds one whole version of a model's weights, or none. It is safe
// for concurrent use, but the tensors must not be read during a commit.
type Receiver struct {
	endpoint transport.Endpoint
	forget   func()
	life     context.Context
	end      context.CancelFunc
	turn     chan struct{} // Held by the one Stage that may fill spare.

	mu      sync.RWMutex
	live    *arena // Nil until the first commit.
	version uint64
	spare   *arena  // Where versions are staged. It is kept, so that later ones meet no page faults.
	staged  *uint64 // The version that spare holds whole, if any.
}

// NewReceiver returns a receiver that holds no version. It ends with its
// endpoint, and then gives its memory back to the system.
func NewReceiver(endpoint transport.Endpoint) *Receiver {
	r := &Receiver{endpoint: endpoint, turn: make(chan struct{}, 1)}
	r.life, r.end = context.WithCancel(context.Background())
	// The application may not know yet, so its slices must not crash it.
	forget, err := endpoint.OnClose(func() { r.shut((*transport.Buffer).Discard) })
	if err != nil {
		r.end()
		forget = func() {}
	}
	r.forget = forget
	return r
}

// Load stages a version and commits it, with no other Stage in between.
func (r *Receiver) Load(ctx context.Context, offer Offer) (transport.Result, error) {
	result, err := r.stage(ctx, offer, true)
	return result, r.explain(offer, err)
}

// Stage fetches a version and verifies it, beside the one in use, which it leaves
// whole whatever happens. It replaces any version that was staged before. Once
// a version is held, later ones must have the same names, dtypes and shapes.
func (r *Receiver) Stage(ctx context.Context, offer Offer) (transport.Result, error) {
	result, err := r.stage(ctx, offer, false)
	return result, r.explain(offer, err)
}

func (r *Receiver) explain(offer Offer, err error) error {
	switch {
	case err == nil:
		return nil
	case r.life.Err() != nil:
		err = errReceiverClosed
	case errors.Is(err, transport.ErrNoService), errors.Is(err, ErrRetired):
		err = &transport.PeerError{Peer: offer.Source, Err: fmt.Errorf("%w; get a newer offer", ErrRetired)}
	}
	return fmt.Errorf("stage weights version %d: %w", offer.Version, err)
}

func (r *Receiver) stage(ctx context.Context, offer Offer, commit bool) (transport.Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.life, cancel)()
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return transport.Result{}, fmt.Errorf("wait for another Stage to end: %w", ctx.Err())
	}

	start := time.Now()
	link, err := r.endpoint.Dial(ctx, offer.Source, offer.service())
	if err != nil {
		return transport.Result{}, err
	}
	defer link.Close()
	f := &fetch{endpoint: r.endpoint, link: link}
	tensors, err := f.readManifest(ctx, offer.Version)
	if err != nil {
		return transport.Result{}, err
	}
	spare, err := r.makeRoom(tensors)
	if err != nil {
		return transport.Result{}, err
	}
	if err := f.readTensors(ctx, spare); err != nil {
		return transport.Result{}, err
	}
	result := transport.Result{Backend: link.Backend(), Duration: time.Since(start)}
	for _, t := range spare.tensors {
		result.Bytes += int64(len(t.Data))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.life.Err() != nil {
		return transport.Result{}, errReceiverClosed
	}
	if r.staged = &offer.Version; commit {
		r.adoptStaged()
	}
	return result, nil
}

// makeRoom returns the arena to stage tensors in, and forgets what it held.
func (r *Receiver) makeRoom(tensors []Tensor) (*arena, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.life.Err() != nil {
		return nil, errReceiverClosed
	}
	if r.live != nil {
		if err := sameTensors(r.live.tensors, tensors); err != nil {
			return nil, fmt.Errorf("%w; another model needs another receiver", err)
		}
	}
	r.staged = nil
	if r.spare != nil && sameTensors(r.spare.tensors, tensors) == nil {
		return r.spare, nil
	}
	r.spare.free()
	var err error
	r.spare, err = newArena(tensors)
	return r.spare, err
}

// Commit makes the staged version the one in use. Call it between steps, while
// nothing reads the tensors. The first commit adopts the staged memory; later
// ones copy into it, so that tensors keep their addresses. It involves no peer.
func (r *Receiver) Commit(version uint64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.life.Err() != nil:
		return fmt.Errorf("commit weights version %d: %w", version, errReceiverClosed)
	case r.staged == nil:
		return fmt.Errorf("commit weights version %d: %w; call Stage first", version, ErrNotStaged)
	case *r.staged != version:
		return fmt.Errorf("commit weights version %d: %w, but version %d is", version, ErrNotStaged, *r.staged)
	}
	r.adoptStaged()
	return nil
}

// adoptStaged needs mu, and a staged version.
func (r *Receiver) adoptStaged() {
	if r.live == nil {
		r.live, r.spare = r.spare, nil
	} else {
		copyInParallel(r.live.Bytes(), r.spare.Bytes())
	}
	r.version, r.staged = *r.staged, nil
}

// copyInParallel shortens the application's pause: one core cannot fill the memory bus.
func copyInParallel(to, from []byte) {
	var copiers sync.WaitGroup
	share := max(bucketSize, len(from)/runtime.GOMAXPROCS(0)+1)
	for start := 0; start < len(from); start += share {
		copiers.Go(func() { copy(to[start:], from[start:min(start+share, len(from))]) })
	}
	copiers.Wait()
}

// Version returns the version in use. Held is false before the first commit, and once closed.
func (r *Receiver) Version() (version uint64, held bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if !r.holds() {
		return 0, false
	}
	return r.version, true
}

func (r *Receiver) holds() bool { return r.live != nil && r.life.Err() == nil }

// Tensors returns the tensors in use, in order of name, or nil if no version is
// held. Their Data is the receiver's own memory, and is valid until Close.
func (r *Receiver) Tensors() []Tensor {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if !r.holds() {
		return nil
	}
	tensors := slices.Clone(r.live.tensors)
	for i := range tensors {
		tensors[i].Shape = slices.Clone(tensors[i].Shape)
	}
	return tensors
}

// Digest returns the [Digest] of the tensors in use, or "" if no version is held.
func (r *Receiver) Digest() string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if !r.holds() {
		return ""
	}
	return Digest(r.live.tensors)
}

// Close ends any Stage, and frees the tensors. It may be called again.
func (r *Receiver) Close() error {
	r.forget()
	r.shut((*transport.Buffer).Free)
	return nil
}

func (r *Receiver) shut(release func(*transport.Buffer)) {
	r.end()
	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.spare.free()
	if r.live != nil {
		release(r.live.Buffer)
	}
}
