package weights_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/internal/testkit"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/weights"
)

// A medium is a kind of memory, and the endpoints that move it.
type medium struct {
	open  func(name string) transport.Endpoint
	alloc func(t *testing.T, size int64) transport.Memory
	read  func(t *testing.T, m transport.Memory) []byte
	write func(t *testing.T, m transport.Memory, data []byte)
}

var overTCP = medium{
	open:  open,
	alloc: func(_ *testing.T, size int64) transport.Memory { return transport.Memory{Host: make([]byte, size)} },
	read:  func(_ *testing.T, m transport.Memory) []byte { return m.Host },
	write: func(_ *testing.T, m transport.Memory, data []byte) { copy(m.Host, data) },
}

// A rank is one process of a trainer or of an instance.
type rank struct {
	*testing.T
	medium
	name        string
	endpoint    *watched
	tensors     layout
	receiver    *weights.Receiver
	publication *weights.Publication
}

// small makes a small model move in many steps.
var small = []weights.Option{weights.ChunkSize(256), weights.WithBucketSize(1024)}

func (m medium) rank(t *testing.T, name string, l layout) *rank {
	r := &rank{T: t, medium: m, name: name, endpoint: &watched{Endpoint: m.open(name)}}
	r.furnish(l)
	t.Cleanup(func() { r.endpoint.Close() }) // Before the memory goes.
	return r
}

// furnish gives the rank new tensors, full of padding.
func (r *rank) furnish(l layout) {
	r.tensors = slices.Clone(l)
	for i, t := range r.tensors {
		memory := r.alloc(r.T, int64(len(blank(t))))
		r.write(r.T, memory, blank(t))
		r.tensors[i].Host, r.tensors[i].Device = memory.Host, memory.Device
	}
}

// server returns a rank whose receiver has its tensors attached.
func (m medium) server(t *testing.T, name string, l layout, opts ...weights.Option) *rank {
	r := m.rank(t, name, l)
	r.receiver = weights.NewReceiver(r.endpoint, slices.Concat(small, opts)...)
	check(r.receiver.Attach(r.tensors))
	return r
}

func memoryOf(t weights.Tensor) transport.Memory {
	return transport.Memory{Host: t.Host, Device: t.Device}
}

func (r *rank) train(model reference) {
	for _, t := range r.tensors {
		r.write(r.T, memoryOf(t), model.bytesOf(t))
	}
}

// publish takes the place of the rank's last publication.
func (r *rank) publish(model reference, opts ...weights.Option) (_ *weights.Publication, err error) {
	if r.publication != nil {
		r.publication.Close()
	}
	r.train(model)
	r.publication, err = weights.Publish(r.Context(), r.endpoint, model.version, r.tensors, slices.Concat(small, opts)...)
	return r.publication, err
}

func (r *rank) load(offer weights.Offer, opts ...weights.Option) weights.Result {
	return must(r.receiver.Load(r.Context(), offer, opts...))
}

func (r *rank) wantBytes(model reference) {
	r.Helper()
	for _, t := range r.tensors {
		if !bytes.Equal(r.read(r.T, memoryOf(t)), model.bytesOf(t)) {
			r.Fatalf("%s: tensor %q is not that of version %d", r.name, t.Name, model.version)
		}
	}
}

func (r *rank) wantHeld(model reference) {
	r.Helper()
	if version, held := r.receiver.Version(); !held || version != model.version {
		r.Fatalf("%s holds version %d (%v); want %d", r.name, version, held, model.version)
	}
	r.wantBytes(model)
}

func (r *rank) wantNothingHeld() {
	r.Helper()
	_, err := r.receiver.Digest(context.Background())
	if version, held := r.receiver.Version(); held || r.receiver.Tensors() != nil || !errors.Is(err, weights.ErrNoVersion) {
		r.Fatalf("%s holds version %d (%v, %v); want none", r.name, version, held, err)
	}
}

// A team is ranks with a group of their own.
type team struct {
	ranks  []*rank
	groups []transport.Group
}

func teamOf(t *testing.T, ranks ...*rank) team { return team{ranks, join(t, len(ranks))} }

func (m medium) trainer(t *testing.T, size int) team {
	return teamOf(t, times(size, func(i int) *rank { return m.rank(t, fmt.Sprint("trainer-", i), fsdp(i, size)) })...)
}

func (m medium) instance(t *testing.T, name string, size int) team {
	return teamOf(t, times(size, func(i int) *rank { return m.server(t, fmt.Sprint(name, "-", i), tp(i, size)) })...)
}

// each runs a function on all ranks at once.
func (t team) each(do func(i int, r *rank, among weights.Option) error) []error {
	return atOnce(len(t.ranks), func(i int) error { return do(i, t.ranks[i], weights.Among(t.groups[i])) })
}

func (t team) publish(model reference, opts ...weights.Option) []*weights.Publication {
	publications := make([]*weights.Publication, len(t.ranks))
	check(errors.Join(t.each(func(i int, r *rank, among weights.Option) (err error) {
		publications[i], err = r.publish(model, append(opts[:len(opts):len(opts)], among)...)
		return err
	})...))
	return publications
}

func (t team) load(offer weights.Offer) []weights.Result {
	results := make([]weights.Result, len(t.ranks))
	check(errors.Join(t.each(func(i int, r *rank, among weights.Option) (err error) {
		results[i], err = r.receiver.Load(r.Context(), offer, among)
		return err
	})...))
	return results
}

func (t team) commit() []error {
	return t.each(func(_ int, r *rank, among weights.Option) error {
		return errorOf(r.receiver.Commit(r.Context(), among))
	})
}

func (t team) wantHeld(model reference) {
	for _, r := range t.ranks {
		r.Helper()
		r.wantHeld(model)
	}
}

func times[T any](count int, one func(i int) T) (all []T) {
	for i := range count {
		all = append(all, one(i))
	}
	return all
}

func atOnce[T any](count int, one func(i int) T) []T {
	all := make([]T, count)
	var running sync.WaitGroup
	for i := range count {
		running.Go(func() { all[i] = one(i) })
	}
	running.Wait()
	return all
}

// later starts a call, and returns what waits for its result.
func later[T any](call func() T) func() T {
	result := make(chan T, 1)
	go func() { result <- call() }()
	return sync.OnceValue(func() T { return <-result })
}

func errorOf[T any](_ T, err error) error { return err }

var wantError = testkit.WantError

// watched is an endpoint that counts its registrations and its reads of tensors, and can hold those up.
type watched struct {
	transport.Endpoint
	registered, reads, bytes atomic.Int64
	regions                  sync.Map
	beforeRead               atomic.Pointer[func(ctx context.Context, number int64)]
}

type watchedLink struct {
	transport.Link
	endpoint *watched
	greeted  atomic.Bool
	shows    atomic.Bool // The next read is of a manifest, or the like.
}

func (e *watched) Register(memory transport.Memory) (transport.Region, error) {
	region, err := e.Endpoint.Register(memory)
	if err == nil {
		e.regions.Store(region, nil)
		e.registered.Add(1)
	}
	return region, err
}

func (e *watched) Deregister(region transport.Region) {
	if _, stood := e.regions.LoadAndDelete(region); stood {
		e.registered.Add(-1)
	}
	e.Endpoint.Deregister(region)
}

func (e *watched) Dial(ctx context.Context, peer transport.Address, service string) (transport.Link, error) {
	link, err := e.Endpoint.Dial(ctx, peer, service)
	if err != nil {
		return nil, err
	}
	return &watchedLink{Link: link, endpoint: e}, nil
}

func (l *watchedLink) Receive(ctx context.Context) ([]byte, error) {
	notice, err := l.Link.Receive(ctx)
	if !l.greeted.Swap(true) {
		l.shows.Store(len(notice) > 0)
	}
	return notice, err
}

func (l *watchedLink) Read(ctx context.Context, pieces []transport.Piece, after transport.After) error {
	if l.shows.Swap(false) {
		return l.Link.Read(ctx, pieces, after)
	}
	number := l.endpoint.reads.Add(1)
	if before := l.endpoint.beforeRead.Load(); before != nil {
		(*before)(ctx, number)
	}
	for _, p := range pieces {
		l.endpoint.bytes.Add(p.Length)
	}
	return l.Link.Read(ctx, pieces, after)
}

// stall lets so many more reads of tensors through, and holds up the others until resume. Stalled waits for one of those.
func (e *watched) stall(after int64) (stalled, resume func()) {
	after += e.reads.Load()
	reached, resumed := make(chan struct{}), make(chan struct{})
	reach := sync.OnceFunc(func() { close(reached) })
	e.beforeRead.Store(new(func(ctx context.Context, number int64) {
		if number > after {
			reach()
			select {
			case <-resumed:
			case <-ctx.Done():
			}
		}
	}))
	return func() { <-reached }, sync.OnceFunc(func() { close(resumed) })
}

// join returns the ranks of a new group on the host.
func join(t *testing.T, size int) []transport.Group {
	endpoints := times(size, func(i int) transport.Endpoint { return open(fmt.Sprint("member-", i)) })
	leader := func(ctx context.Context) (transport.Address, error) { return endpoints[0].Address(), ctx.Err() }
	return atOnce(size, func(i int) transport.Group {
		group := must(collective.Form(t.Context(), endpoints[i], collective.Roster{Rank: i, Size: size, Leader: leader}))
		t.Cleanup(func() { group.Close() })
		return group
	})
}
