package weights

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/transport"
)

var (
	errReceiverClosed = fmt.Errorf("the receiver is %w", transport.ErrClosed)
	errDetached       = errors.New("the receiver has given up its tensors; call Attach")
)

// A Receiver holds one whole version of a model's weights, or knows that it holds none.
// It is safe for concurrent use, but the tensors must not be read during a commit.
//
// Unless tensors are attached, the first Stage allocates the whole model.
type Receiver struct {
	endpoint transport.Endpoint
	id       string
	defaults []Option
	forget   func()
	summer   summer

	// Whoever may change the memory has the turn. A commit also has the floor, which
	// orders this rank's votes; whoever has the floor does not wait for the turn.
	turn, floor chan struct{}
	spare       *holding // Where versions are staged. It is kept, so that later ones meet no page faults.
	relay       *server  // Serves the version that was last staged.
	heldSums    map[uint64]struct{}

	// The rest is changed under mu. Live, held and staged also need the turn.
	mu           sync.RWMutex
	tenure       context.Context // Ends when the tensors are given up.
	endTenure    context.CancelCauseFunc
	closed       bool
	live         *holding
	attached     bool // The caller describes the tensors, and has none while live is nil.
	inUse        bool // The caller may be reading them.
	held, staged *content
	era          int // Counts the rewinds. A version outranks no version of a later era.
	attempts     map[*attempt]struct{}
	offered      []*Publication // Of the version in use.
}

// NewReceiver returns a receiver that holds no version. It ends with its
// endpoint, and then gives its host memory back to the system.
func NewReceiver(endpoint transport.Endpoint, opts ...Option) *Receiver {
	r := &Receiver{
		endpoint: endpoint, id: rand.Text(), defaults: slices.Clone(opts), summer: newSummer(), turn: make(chan struct{}, 1), floor: make(chan struct{}, 1),
		attempts: map[*attempt]struct{}{},
	}
	r.tenure, r.endTenure = context.WithCancelCause(context.Background())
	// The application may not know yet, so its slices must not crash it.
	forget, err := endpoint.OnClose(func() { r.vacate(errReceiverClosed, (*holding).discard, nil) })
	if err != nil {
		r.vacate(errReceiverClosed, (*holding).close, nil)
		forget = func() {}
	}
	r.forget = forget
	return r
}

// Attach has versions land in the caller's tensors, such as those of a live model, in place of any that the
// receiver had. It takes only the bytes of their shards, and holds no version until the next commit.
// Their memory must stay valid until Detach or Close, and no two may share any. If none of them has memory, Attach allocates it.
func (r *Receiver) Attach(tensors []Tensor, opts ...Option) error {
	if err := r.attach(tensors, optionsOf(r.defaults, opts)); err != nil {
		return fmt.Errorf("attach tensors: %w", err)
	}
	return nil
}

func (r *Receiver) attach(tensors []Tensor, o options) error {
	theirs := slices.ContainsFunc(tensors, Tensor.hasMemory)
	tensors, err := checkTensors(tensors, theirs)
	if err != nil {
		return err
	} else if len(tensors) == 0 {
		return errNoTensors
	}
	var live *holding
	if !theirs {
		live, err = r.makeRoom(tensors, o)
	} else if err = cmp.Or(checkApart(tensors), r.checkForeign(tensors)); err == nil {
		live, err = hold(r.endpoint, tensors)
	}
	if err != nil {
		return err
	}
	err = errReceiverClosed
	r.vacate(errors.New("other tensors were attached"), (*holding).close, func() { r.live, r.inUse, err = live, theirs, nil })
	if err != nil {
		live.close()
	}
	return err
}

// checkForeign refuses tensors in the memory that attaching them would free.
func (r *Receiver) checkForeign(tensors []Tensor) error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.live == nil || !r.live.banks[0].owned {
		return nil
	}
	own := extentOf(r.live.banks[0].Memory)
	if i := slices.IndexFunc(tensors, func(t Tensor) bool { return own.overlaps(extentOf(t.Memory())) }); i >= 0 {
		return fmt.Errorf("tensor %q is in memory that the receiver has allocated, and that Attach frees", tensors[i].Name)
	}
	return nil
}

func (r *Receiver) makeRoom(tensors []Tensor, o options) (*holding, error) {
	gpu, err := o.gpu()
	if err != nil {
		return nil, err
	}
	return makeRoom(r.endpoint, gpu, tensors)
}

// Detach gives up the tensors and their version, as an engine does that sleeps while its GPU trains. It
// ends the calls under way. When it returns, the receiver has no memory registered, pinned or allocated.
// Until Attach, it refuses every version, but still takes its part in the groups of [Among] and [Over].
func (r *Receiver) Detach() { r.vacate(errDetached, (*holding).close, nil) }

// Close is Detach for good. It may be called again.
func (r *Receiver) Close() error {
	r.forget()
	r.vacate(errReceiverClosed, (*holding).close, nil)
	return nil
}

// vacate ends all use of the memory, for a reason, and releases it. Unless the receiver is closed, it then starts a new
// tenure, so that later calls still take their part in groups, and calls next, if there is one, with the turn and mu.
func (r *Receiver) vacate(reason error, release func(*holding), next func()) {
	r.mu.Lock()
	r.closed = r.closed || errors.Is(reason, errReceiverClosed)
	r.endTenure(reason)
	r.mu.Unlock()

	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	r.invalidate()
	r.relay.close()
	r.spare.close()
	r.summer.free()
	r.relay, r.spare, r.heldSums = nil, nil, nil

	r.mu.Lock()
	defer r.mu.Unlock()
	r.endTenure(reason) // Another Attach may have had the turn first.
	if r.staged = nil; r.live != nil {
		release(r.live)
	}
	if r.closed {
		return
	}
	r.live, r.attached = nil, true
	r.tenure, r.endTenure = context.WithCancelCause(context.Background())
	if next != nil {
		next()
	}
}

// vacancy says why no version can land, if none can. A call's context may learn of a Close only a moment later.
func (r *Receiver) vacancy() error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	switch {
	case r.closed:
		return errReceiverClosed
	case r.attached && r.live == nil:
		return errDetached
	}
	return nil
}

// invalidate gives up the version in use, so that the tensors may change. It needs the turn.
func (r *Receiver) invalidate() {
	r.mu.Lock()
	offered := r.offered
	r.held, r.offered = nil, nil
	r.mu.Unlock()
	for _, p := range offered {
		p.Close()
	}
}

// bind returns a context that also ends when the tensors are given up.
func (r *Receiver) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.closed { // The tenure may have ended for another reason first.
		ctx, cancel := context.WithCancelCause(ctx)
		cancel(errReceiverClosed)
		return ctx, func() {}
	}
	return timing.Within(ctx, r.tenure)
}

// holds needs mu.
func (r *Receiver) holds() bool { return r.held != nil && r.tenure.Err() == nil }

// Version returns the version in use. Held is false before the first commit,
// from a Stage in place until the next one, and once the tensors are given up.
func (r *Receiver) Version() (version uint64, held bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if !r.holds() {
		return 0, false
	}
	return r.held.version, true
}

// Tensors returns the tensors in use, in order of name, or nil if no version is held.
// Memory that the receiver has allocated is valid until Attach, Detach or Close.
func (r *Receiver) Tensors() (tensors []Tensor) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.holds() {
		for _, t := range r.live.tensors {
			tensors = append(tensors, t.clone())
		}
	}
	return tensors
}

// Digest returns the [Digest] of the tensors in use, or [ErrNoVersion].
func (r *Receiver) Digest(ctx context.Context) (string, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if !r.holds() {
		return "", fmt.Errorf("digest the weights: %w", ErrNoVersion)
	}
	return Digest(ctx, r.live.tensors)
}

// Publish offers the version in use to new replicas, while this one goes on serving. Each of their ranks loads the offer
// of the rank that has its shards. With [Among], the ranks of this instance make one offer, which suits any layout.
//
// The publication is closed for the caller when the tensors are about to change. Retire it first to let replicas finish.
func (r *Receiver) Publish(ctx context.Context, opts ...Option) (*Publication, error) {
	o := optionsOf(r.defaults, opts)
	p, err := r.publication(o)
	if err = assemble(ctx, p, err, o.among); err != nil {
		return nil, fmt.Errorf("publish the weights in use: %w", err)
	}
	return p, nil
}

func (r *Receiver) publication(o options) (*Publication, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.holds() {
		return nil, ErrNoVersion
	}
	// Those that the caller has closed need no keeping.
	r.offered = slices.DeleteFunc(r.offered, func(p *Publication) bool { return p.closed.Load() })
	p, err := newPublication(stockOf(r.held, r.live), o, func() {})
	if err == nil {
		r.offered = append(r.offered, p)
	}
	return p, err
}
