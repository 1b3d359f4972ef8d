//go:build gpu

package cuda_test

import (
	"context"
	"testing"
	"time"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/cuda/cudatest"
	"github.com/muster/muster/transport"
)

func mark(t *testing.T, after transport.After) *cuda.Event {
	t.Helper()
	e, err := cuda.Mark(after)
	must(t, err)
	t.Cleanup(e.Close)
	return e
}

// pending gives work that is wrongly free to run the time to do so.
func pending(t *testing.T, wait func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	refused(t, wait(ctx), context.DeadlineExceeded, "GPU 0: wait for queued work")
}

func TestAStreamCopiesInOrderAndInTheBackground(t *testing.T) {
	const size = 1 << 20
	d := cudatest.Open(t, 0)
	m, in, out := cudatest.Alloc(t, d, size), cudatest.Pinned(t, d, size), cudatest.Pinned(t, d, size)
	s := cudatest.Stream(t, d)
	release := cudatest.Hold(t, s.After())
	list := []cuda.Copy{{To: m.Pointer, From: cuda.Address(in), Size: size}}
	must(t, s.Copy(list))
	list[0] = cuda.Copy{To: cuda.Address(out), From: m.Pointer, Size: size}
	must(t, s.Copy(list))
	pending(t, s.Wait)

	copy(in, noise(1, size))
	release()
	must(t, s.Wait(t.Context()))
	same(t, out, in)
}

func TestAClosedStreamFinishesItsWork(t *testing.T) {
	d := cudatest.Open(t, 0)
	s := cudatest.Stream(t, d)
	release := cudatest.Hold(t, s.After())
	e := mark(t, s.After())
	s.Close()
	s.Close()
	refused(t, s.Copy(nil), transport.ErrClosed, "GPU 0")
	refused(t, s.Wait(t.Context()), transport.ErrClosed, "GPU 0")
	pending(t, e.Wait)
	release()
	must(t, e.Wait(t.Context()))
}

func TestAMarkCoversEarlierWorkAndNoLater(t *testing.T) {
	d := cudatest.Open(t, 0)
	for name, stream := range map[string]transport.After{"own stream": cudatest.Stream(t, d).After(), "default stream": {Stream: cuda.LegacyStream}} {
		t.Run(name, func(t *testing.T) {
			release := cudatest.Hold(t, stream)
			own := cudatest.NewEvent(t, d)
			ofStream, ofEvent := mark(t, stream), mark(t, own.Record(stream))
			ofMark := mark(t, ofEvent.After())
			cudatest.Hold(t, stream)
			own.Record(stream)
			own.Destroy()

			marks := []*cuda.Event{ofStream, ofEvent, ofMark}
			for _, e := range marks {
				pending(t, e.Wait)
			}
			release()
			for _, e := range marks {
				must(t, e.Wait(t.Context()))
				must(t, e.Wait(ended()))
			}
		})
	}
}

func TestAMarkOfAnEventAndAStreamWaitsForBoth(t *testing.T) {
	d := cudatest.Open(t, 0)
	for first := range 2 {
		a, b := cudatest.Stream(t, d), cudatest.Stream(t, d)
		releases := []func(){cudatest.Hold(t, a.After()), cudatest.Hold(t, b.After())}
		both := cudatest.NewEvent(t, d).Record(a.After())
		both.Stream = b.Handle()
		e := mark(t, both)
		releases[first]()
		pending(t, e.Wait)
		releases[1-first]()
		must(t, e.Wait(t.Context()))
	}
}

func TestHeldWorkHoldsUpNothingElse(t *testing.T) {
	d := cudatest.Open(t, 0)
	m, host := cudatest.Alloc(t, d, 8), cudatest.Pinned(t, d, 8)
	held, free := cudatest.Stream(t, d), cudatest.Stream(t, d)
	cudatest.Hold(t, held.After())
	cudatest.Hold(t, transport.After{Stream: cuda.LegacyStream})
	stuck := cudatest.NewEvent(t, d).Record(held.After())
	waiting := mark(t, stuck)
	mark(t, stuck).Close() // What it leaves behind must not be lent to others.

	must(t, mark(t, cudatest.NewEvent(t, d).Record(free.After())).Wait(t.Context()))
	for range 100 { // More than the device has spare streams.
		must(t, d.Copy([]cuda.Copy{{To: m.Pointer, From: cuda.Address(host), Size: 8}}))
	}
	pending(t, waiting.Wait)
}

func TestClosingAnEventEndsItsWaits(t *testing.T) {
	s := cudatest.Stream(t, cudatest.Open(t, 0))
	cudatest.Hold(t, s.After())
	e := mark(t, s.After())
	result := make(chan error)
	go func() { result <- e.Wait(t.Context()) }()
	pending(t, e.Wait)
	e.Close()
	refused(t, <-result, transport.ErrClosed, "GPU 0")
}

func TestMarkRefusesThePerThreadStream(t *testing.T) {
	_, err := cuda.Mark(transport.After{Stream: 2})
	refused(t, err, nil, "record an event")
}
