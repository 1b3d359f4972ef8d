package core

import (
	"context"
	"encoding/binary"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/muster/muster/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A script is a back end within one process, whose every step a test can hold up or fail.
type script struct {
	connect func(context.Context, Peer, Exchange) error
	// read and write stand around the copy.
	read, write func(ctx context.Context, move func()) error
	memory      []*scripted
	mu          sync.Mutex
	openPaths   atomic.Int32
}

type scripted struct {
	bytes []byte
	index uint64
}

func (s *script) Name() string { return "shm" }

func (s *script) Close() {}

func (s *script) Register(memory transport.Memory, _ bool) (Registration, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.memory = append(s.memory, &scripted{memory.Host, uint64(len(s.memory))})
	return s.memory[len(s.memory)-1], nil
}

func (m *scripted) Descriptor() []byte { return binary.LittleEndian.AppendUint64(nil, m.index) }

func (m *scripted) Close() {}

type scriptedPath struct{ *script }

func (s *script) Connect(ctx context.Context, peer Peer, exchange Exchange) (Path, error) {
	if s.connect != nil {
		if err := s.connect(ctx, peer, exchange); err != nil {
			return nil, err
		}
	}
	s.openPaths.Add(1)
	return scriptedPath{s}, nil
}

func (p scriptedPath) Import(descriptor []byte) (Import, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.memory[binary.LittleEndian.Uint64(descriptor)], nil
}

func (p scriptedPath) Read(ctx context.Context, segments []Segment) error {
	if p.read == nil {
		return ErrStage
	}
	return p.read(ctx, func() { copy(segments[0].Local.(*scripted).bytes, segments[0].Remote.(*scripted).bytes) })
}

func (p scriptedPath) Write(ctx context.Context, s Segment) error {
	return p.write(ctx, func() { copy(s.Remote.(*scripted).bytes, s.Local.(*scripted).bytes[:s.Pieces[0].Length]) })
}

func (p scriptedPath) Answer(_ context.Context, request []byte) ([]byte, error) {
	if len(request) == 0 {
		return nil, errors.New("nothing was asked")
	}
	return append(request, '!'), nil
}

func (p scriptedPath) Close() { p.openPaths.Add(-1) }

// A scene is two endpoints on one script, and a piece of "new" to read over "old".
type scene struct {
	near, far *endpoint
	link      *link
	to        []byte
	piece     transport.Piece
}

func (s *script) start(t *testing.T) scene {
	choice := Choice{Backends: []Backend{s}, TCP: true}
	c := scene{near: servingWith(t, transport.Config{}, choice), far: servingWith(t, transport.Config{}, choice), to: []byte("old")}
	c.link = must(c.near.Dial(t.Context(), c.far.Address(), "test")).(*link)
	c.piece = transport.Piece{
		Local: must(c.near.Register(transport.Memory{Host: c.to})), Remote: must(c.far.Register(transport.Memory{Host: []byte("new")})), Length: 3,
	}
	return c
}

func (c scene) read(ctx context.Context) error {
	return c.link.Read(ctx, []transport.Piece{c.piece}, transport.After{})
}

func TestDeregisterWaitsForAPathThatIsStillWriting(t *testing.T) {
	reading, returned := make(chan struct{}), make(chan struct{})
	c := (&script{read: func(ctx context.Context, move func()) error {
		close(reading)
		<-ctx.Done()
		move()
		return ctx.Err()
	}}).start(t)
	var err error
	go func() {
		defer close(returned)
		err = c.read(t.Context())
	}()
	<-reading
	c.near.Deregister(c.piece.Local)
	copy(c.to, "own") // The race detector sees a write that is not ordered before this one.
	if <-returned; !errors.Is(err, transport.ErrStale) || string(c.to) != "own" {
		t.Errorf("got %v, and the memory holds %q", err, c.to)
	}
}

// A NIC may give a stale key to other memory, and then the read itself succeeds.
func TestADirectReadOfMemoryThatWasTakenBackFails(t *testing.T) {
	s := new(script)
	c := s.start(t)
	s.read = func(_ context.Context, move func()) error {
		c.far.Deregister(c.piece.Remote)
		move()
		return nil
	}
	if err := c.read(t.Context()); !errors.Is(err, transport.ErrStale) {
		t.Errorf("got %v", err)
	}
}

func TestAStagedWriteThatComesAfterItsReadGaveUpIsDropped(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	gaveUp := make(chan struct{})
	c := (&script{write: func(_ context.Context, move func()) error {
		cancel()
		<-gaveUp
		move()
		return nil
	}}).start(t)
	err := c.read(ctx)
	close(gaveUp)
	for range requestWindow { // Until the batch is back.
		<-c.link.idle
	}
	if !errors.Is(err, context.Canceled) || string(c.to) != "old" {
		t.Errorf("got %v, and the memory holds %q", err, c.to)
	}
}

func TestASlotThatAFailedWriteMayStillReachIsNotUsedAgain(t *testing.T) {
	var writes atomic.Int32
	c := (&script{write: func(_ context.Context, move func()) error {
		if writes.Add(1) == 1 {
			return errors.New("the NIC is on fire")
		}
		move()
		return nil
	}}).start(t)
	if err := c.read(t.Context()); err == nil || !strings.Contains(err.Error(), "the NIC is on fire") || len(c.near.slots) > 0 {
		t.Errorf("got %v, and %d slots are kept", err, len(c.near.slots))
	}
	if err := c.read(t.Context()); err != nil || string(c.to) != "new" || len(c.near.slots) != 1 {
		t.Errorf("then got %v and %q, and %d slots are kept", err, c.to, len(c.near.slots))
	}
}

func TestPathsCallEachOther(t *testing.T) {
	c := new(script).start(t)
	var calls sync.WaitGroup
	for i := range byte(3 * callWindow) {
		calls.Go(func() {
			if answer, err := c.link.Call(t.Context(), []byte{i}); string(answer) != string([]byte{i, '!'}) {
				t.Errorf("call %d got %q, %v", i, answer, err)
			}
		})
	}
	calls.Wait()
	if _, err := c.link.Call(t.Context(), nil); err == nil || err.Error() != "nothing was asked" {
		t.Errorf("got %v", err)
	}
}

func TestABackendThatFailsAtOneEndIsDroppedAtBoth(t *testing.T) {
	for _, failing := range []bool{true, false} {
		for swaps := range 3 {
			s := &script{connect: func(_ context.Context, peer Peer, exchange Exchange) error {
				for i := 0; peer.Dialled() != failing || i < swaps; i++ {
					if i == 2 {
						return nil
					}
					if _, err := exchange(nil); err != nil {
						return err
					}
				}
				return errors.New("no cable")
			}}
			c := s.start(t)
			must(0, c.read(t.Context()))
			if notes := strings.Join(c.link.Notes(), "; "); c.link.Backend() != TCP || !strings.Contains(notes, "no cable") || s.openPaths.Load() != 0 {
				t.Errorf("the link is over %s with the notes %q, and %d paths are open", c.link.Backend(), notes, s.openPaths.Load())
			}
		}
	}
}

func TestABackendThatTakesTooLongLeavesTimeForTheNext(t *testing.T) {
	t.Parallel()
	c := (&script{connect: func(ctx context.Context, _ Peer, _ Exchange) error {
		<-ctx.Done()
		return ctx.Err()
	}}).start(t)
	if notes := strings.Join(c.link.Notes(), "; "); c.link.Backend() != TCP || !strings.Contains(notes, "deadline") {
		t.Errorf("the link is over %s with the notes %q", c.link.Backend(), notes)
	}
}
