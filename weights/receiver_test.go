package weights_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"go.uber.org/goleak"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func openFor(t *testing.T, name string) transport.Endpoint {
	endpoint := open(name)
	t.Cleanup(func() { endpoint.Close() })
	return endpoint
}

// model has tensors of many chunks, of exactly one, and of part of one.
func model(version uint64) (tensors []weights.Tensor) {
	for i, size := range []int64{5<<20 + 3, 1 << 20, 7} {
		data := make([]byte, size)
		for j := 0; j < len(data); j += 251 {
			data[j] = byte(rand.Uint32())<<4 | byte(version)
		}
		data[size-1] = byte(version)
		tensors = append(tensors, weights.Tensor{Name: fmt.Sprint("t", i), DType: transport.U8, Shape: []int64{size}, Host: data})
	}
	return tensors
}

// interruptible is an endpoint that can stop a Stage when it has read part of a version.
type interruptible struct {
	transport.Endpoint
	beforeDial, midway func()
}

type interruptibleLink struct {
	transport.Link
	reads  atomic.Int32
	midway func()
}

func (e *interruptible) Dial(ctx context.Context, peer transport.Address, service string) (transport.Link, error) {
	if e.beforeDial != nil {
		e.beforeDial()
	}
	link, err := e.Endpoint.Dial(ctx, peer, service)
	if err != nil || e.midway == nil {
		return link, err
	}
	return &interruptibleLink{Link: link, midway: e.midway}, nil
}

func (l *interruptibleLink) Read(ctx context.Context, pieces []transport.Piece, after transport.After) error {
	if l.reads.Add(1) == 3 { // After the manifest and one bucket.
		l.midway()
	}
	return l.Link.Read(ctx, pieces, after)
}

// A scene is a receiver that holds version 1, and a publisher that offers version 2.
type scene struct {
	*testing.T
	trainer     transport.Endpoint
	server      *interruptible
	receiver    *weights.Receiver
	first, next []weights.Tensor
	publication *weights.Publication
}

func newScene(t *testing.T) *scene {
	s := &scene{T: t, trainer: openFor(t, "trainer"), server: &interruptible{Endpoint: openFor(t, "server")}, first: model(1), next: model(2)}
	s.receiver = weights.NewReceiver(s.server)
	must(s.receiver.Load(t.Context(), s.publish(1, s.first).Offer()))
	s.publication = s.publish(2, s.next)
	return s
}

func (s *scene) publish(version uint64, tensors []weights.Tensor) *weights.Publication {
	return must(weights.Publish(s.Context(), s.trainer, version, tensors))
}

func (s *scene) stage() error {
	_, err := s.receiver.Stage(s.Context(), s.publication.Offer())
	return err
}

func (s *scene) commit() error {
	_, err := s.receiver.Commit(s.Context())
	return err
}

func (s *scene) wantHeld(version uint64, tensors []weights.Tensor) {
	s.Helper()
	if got, held := s.receiver.Version(); !held || got != version {
		s.Fatalf("holds version %d (%v); want %d", got, held, version)
	}
	for i, t := range s.receiver.Tensors() {
		if string(t.Host) != string(tensors[i].Host) {
			s.Fatalf("tensor %s is not that of version %d", t.Name, version)
		}
	}
}

func (s *scene) wantError(err, target error, words ...string) {
	s.Helper()
	wantError(s, err, target, words...)
}

// wantFailedStage checks that version 1 is still whole, and that version 2 cannot be committed.
func (s *scene) wantFailedStage(err, target error, words ...string) {
	s.Helper()
	s.wantError(err, target, words...)
	s.wantError(s.commit(), weights.ErrNotStaged)
	s.wantHeld(1, s.first)
}

func TestCommitSwitchesVersionsInPlace(t *testing.T) {
	s := newScene(t)
	address := &s.receiver.Tensors()[2].Host[0]
	var offer weights.Offer
	check(cbor.Unmarshal(must(cbor.Marshal(s.publication.Offer())), &offer))
	result := must(s.receiver.Stage(t.Context(), offer))
	if result.Backend != "tcp" || result.Bytes != 6<<20+10 || offer.Bytes != result.Bytes {
		t.Errorf("got %+v for %+v", result, offer)
	}
	s.wantHeld(1, s.first)

	s.trainer.Close() // A commit needs no peer.
	check(s.commit())
	s.wantHeld(2, s.next)
	if address != &s.receiver.Tensors()[2].Host[0] {
		t.Error("a tensor has moved")
	}
}

func TestReceiversLoadAtOnce(t *testing.T) {
	s := newScene(t)
	want := must(weights.Digest(t.Context(), s.next))
	var loading sync.WaitGroup
	for range 3 {
		receiver := weights.NewReceiver(openFor(t, "replica"))
		loading.Go(func() {
			if _, err := receiver.Load(t.Context(), s.publication.Offer()); err != nil || must(receiver.Digest(t.Context())) != want {
				t.Errorf("got other bytes, or %v", err)
			}
		})
	}
	loading.Wait()
}

func TestChangedMemoryFailsItsChecksum(t *testing.T) {
	s := newScene(t)
	check(s.stage()) // The failure must also void this earlier copy, which it overwrites.
	data := s.next[0].Host
	data[len(data)-1]++
	s.wantFailedStage(s.stage(), weights.ErrChecksum, "trainer", `tensor "t0"`, "[5242880:5242883]")
}

func TestPublisherDiesMidway(t *testing.T) {
	s := newScene(t)
	s.server.midway = func() { s.trainer.Close() }
	s.wantFailedStage(s.stage(), transport.ErrPeerLost, "trainer")
}

func TestCanceledStageCanBeRetried(t *testing.T) {
	s := newScene(t)
	ctx, cancel := context.WithCancel(t.Context())
	s.server.midway = cancel
	_, err := s.receiver.Stage(ctx, s.publication.Offer())
	s.wantFailedStage(err, context.Canceled)
	must(s.receiver.Load(t.Context(), s.publication.Offer()))
	s.wantHeld(2, s.next)
}

func TestAnotherModelIsRefused(t *testing.T) {
	s := newScene(t)
	retyped := model(2)
	retyped[1].DType = transport.I8
	for want, tensors := range map[string][]weights.Tensor{
		`"t0" is held here, but not offered`: s.next[1:],
		`"u" is offered, but not held here`:  append(s.next[:3:3], weights.Tensor{Name: "u", DType: transport.U8, Host: []byte{1}}),
		`"t1" is U8 [1048576] here, but I8`:  retyped,
	} {
		s.publication = s.publish(2, tensors)
		s.wantFailedStage(s.stage(), weights.ErrMismatch, want)
	}
}

func TestRetireWaitsForReceiversUnderWay(t *testing.T) {
	s := newScene(t)
	retired := make(chan error)
	s.server.midway = func() {
		go func() { retired <- s.publication.Retire(t.Context()) }()
		latecomer := weights.NewReceiver(s.server.Endpoint)
		for err := error(nil); !errors.Is(err, weights.ErrRetired); {
			_, err = latecomer.Stage(t.Context(), s.publication.Offer())
		}
	}
	check(s.stage())
	check(<-retired)
	check(s.commit())
	s.wantHeld(2, s.next)
}

func TestRetireCutsOffAtItsDeadline(t *testing.T) {
	s := newScene(t)
	var retired error
	s.server.midway = func() {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		retired = s.publication.Retire(ctx)
	}
	s.wantFailedStage(s.stage(), transport.ErrPeerLost, "trainer")
	s.wantError(retired, context.Canceled, "cut off server")
}

func TestReceiverEndsWithItsEndpoint(t *testing.T) {
	s := newScene(t)
	data := s.receiver.Tensors()[0].Host
	closed := make(chan error)
	s.server.midway = func() {
		go func() { closed <- s.server.Close() }()
		for s.receiver.Tensors() != nil {
			runtime.Gosched()
		}
	}
	s.wantError(s.stage(), transport.ErrClosed)
	check(<-closed)
	data[0] = 1 // A slice that the application still holds does not crash it.
	if _, held := s.receiver.Version(); held {
		t.Error("a closed receiver holds a version")
	}
	check(s.receiver.Close())
	s.wantError(s.commit(), transport.ErrClosed)
	_, err := weights.Publish(t.Context(), s.server, 3, s.next)
	s.wantError(err, transport.ErrClosed)
}

// lateServing is an endpoint that calls first between a link's handshake and its handler.
type lateServing struct {
	transport.Endpoint
	first func()
}

func (e lateServing) Serve(service string, handle func(transport.Link)) (func(), error) {
	return e.Endpoint.Serve(service, func(link transport.Link) {
		e.first()
		handle(link)
	})
}

func TestRetirementDuringTheHandshakeIsNotALostPeer(t *testing.T) {
	s := newScene(t)
	published := make(chan *weights.Publication, 1)
	trainer := lateServing{s.trainer, func() { check((<-published).Retire(t.Context())) }}
	s.publication = must(weights.Publish(t.Context(), trainer, 2, s.next))
	published <- s.publication
	s.wantFailedStage(s.stage(), weights.ErrRetired, "trainer")
}
