package rails

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

const (
	mib   = 1 << 20
	roomy = 1 << 30
)

// onFabric runs a test on a clock of its own, which also finds goroutines that are left over.
func onFabric(t *testing.T, size, wires int, test func(*fabric)) {
	synctest.Test(t, func(t *testing.T) { test(newFabric(t, size, slices.Repeat([]uint32{roomy}, wires)...)) })
}

func (f *fabric) read(at, length int) <-chan error {
	return f.start(f.Context(), verbs.Read, f.segment(run(at, length)))
}

func (f *fabric) wantNotes(want ...string) {
	f.Helper()
	synctest.Wait()
	if !slices.EqualFunc(f.notes, want, strings.Contains) {
		f.Errorf("got the notes %q; want %q", f.notes, want)
	}
}

func TestRandomTransfersArriveThroughRandomFailures(t *testing.T) {
	for seed := range uint64(30) {
		synctest.Test(t, func(t *testing.T) {
			const size, readers = 2 * mib, 2
			r := rand.New(rand.NewPCG(seed, 0))
			f := newFabric(t, readers*size, []uint32{roomy, 4096, 1000}[:1+r.IntN(3)]...)
			op, luck := []verbs.Op{verbs.Read, verbs.Write}[r.IntN(2)], rand.New(rand.NewPCG(seed, 1))
			f.gpu = r.IntN(2) == 0
			f.mishap = func() verbs.Status { return []verbs.Status{4: verbs.RetriesExceeded}[luck.IntN(5)] }
			from, to := f.remote, f.local
			if op == verbs.Write {
				f.local, f.remote = from, to
			}
			want := make([]byte, len(to))
			var results []<-chan error
			for reader := range readers {
				segments := []Segment{f.segment()}
				longest := []int{10, 5000, mib}[r.IntN(3)]
				for at, source, n := 0, 0, 0; n < 1000; n++ {
					if r.IntN(20) == 0 {
						segments = append(segments, f.segment())
						continue
					}
					if r.IntN(2) == 0 { // Otherwise it is a neighbour.
						at, source = at+r.IntN(3), r.IntN(size)
					}
					length := max(0, min(r.IntN(longest)*min(r.IntN(8), 1), size-at, size-source))
					p := transport.Piece{LocalOffset: int64(reader*size + min(at, size)), RemoteOffset: int64(source), Length: int64(length)}
					if copy(want[p.LocalOffset:][:length], from[source:]); op == verbs.Write {
						p.LocalOffset, p.RemoteOffset = p.RemoteOffset, p.LocalOffset
					}
					last := &segments[len(segments)-1]
					last.Pieces, at, source = append(last.Pieces, p), at+length, source+length
				}
				results = append(results, f.start(t.Context(), op, segments...))
			}
			for _, result := range results {
				if err := <-result; err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
			}
			if !bytes.Equal(to, want) {
				t.Fatalf("seed %d: the wrong bytes arrived", seed)
			}
		})
	}
}

func TestNeighboursAreMergedAndChainsAreLong(t *testing.T) {
	onFabric(t, 2*mib, 1, func(f *fabric) {
		var pieces []transport.Piece
		for i := range 200 { // Each pair is one run.
			pieces = append(pieces, run(i*4096, 1024), run(0, 0), run(i*4096+1024, 1024))
		}
		if runs, bytes := Measure([]Segment{f.segment(pieces...)}); runs != 200 || bytes != 200*2048 {
			t.Errorf("measured %d runs of %d bytes", runs, bytes)
		}
		f.arrives(f.start(f.Context(), verbs.Read, f.segment(pieces...)), 0, 2048)
		var lengths []int
		for _, chain := range f.wires[0].carried {
			lengths = append(lengths, len(chain))
		}
		if !slices.Equal(lengths, []int{verbs.MaxChain, 200 - verbs.MaxChain}) {
			t.Errorf("posted chains of %v", lengths)
		}
	})
}

func TestATransferThatFitsOneWindowIsStillStriped(t *testing.T) {
	onFabric(t, 6*mib, 3, func(f *fabric) {
		for _, w := range f.wires {
			w.cut()
		}
		result := f.read(0, 6*mib)
		synctest.Wait()
		for _, w := range f.wires {
			if share := len(w.conns[0].pending); share < 3 {
				t.Errorf("wire %d has %d of 12 batches", w.nic, share)
			}
		}
		for _, w := range f.wires {
			w.mend()
		}
		f.arrives(result, 0, 6*mib)
	})
}

func TestASmallTransferPassesALargeOne(t *testing.T) {
	onFabric(t, 17*mib, 1, func(f *fabric) {
		f.wires[0].cut()
		large := f.read(0, 16*mib)
		synctest.Wait()
		small := f.read(16*mib, 1)
		synctest.Wait()
		f.wires[0].mend()
		f.arrives(small, 16*mib, 1)
		f.arrives(large, 0, 16*mib)
		if turn := slices.IndexFunc(f.wires[0].carried, func(chain []verbs.Request) bool { return chain[0].Length == 1 }); turn > Window+1 {
			t.Errorf("it came after %d batches", turn)
		}
	})
}

func TestNothingIsPolledWhileIdleOrWaiting(t *testing.T) {
	onFabric(t, mib, 1, func(f *fabric) {
		callsDuring := func(wait time.Duration) (calls int) {
			synctest.Wait()
			f.locked(func() { f.calls = 0 })
			time.Sleep(wait)
			f.locked(func() { calls = f.calls })
			return calls
		}
		f.arrives(f.read(0, mib), 0, mib)
		idle := callsDuring(time.Hour)
		f.wires[0].cut()
		result := f.read(0, mib)
		if waiting := callsDuring(timeout / 3); idle+waiting > 0 {
			t.Errorf("%d calls while idle, and %d while waiting", idle, waiting)
		}
		f.wires[0].mend()
		f.arrives(result, 0, mib)
	})
}

// withSecondWireDead starts a transfer. The first wire is held until both have their share.
func (f *fabric) withSecondWireDead(op verbs.Op, length int) <-chan error {
	f.wires[0].cut()
	f.wires[1].cut()
	result := f.start(f.Context(), op, f.segment(run(0, length)))
	synctest.Wait()
	f.wires[0].mend()
	return result
}

func TestASilentRailIsLeftAndComesBack(t *testing.T) {
	onFabric(t, 4*mib, 2, func(f *fabric) {
		f.arrives(f.withSecondWireDead(verbs.Read, 4*mib), 0, 4*mib)
		f.wantNotes("wire1 failed: no completion")
		time.Sleep(time.Hour)
		f.wires[1].mend()
		time.Sleep(lastPause)
		f.wantNotes("wire1 failed", "wire1 is back")
	})
}

func TestWithNoRailAReadFailsAndALaterOneTriesAgain(t *testing.T) {
	onFabric(t, mib, 1, func(f *fabric) {
		f.wires[0].cut()
		began := time.Now()
		err := <-f.read(0, mib)
		if want := "wire0: no completion for 2.5s, and then: the port is down"; !errors.Is(err, transport.ErrPeerLost) || !strings.Contains(fmt.Sprint(err), want) || time.Since(began) != timeout {
			t.Fatalf("after %s: %v", time.Since(began), err)
		}
		time.Sleep(time.Hour)
		f.wires[0].mend()
		began = time.Now()
		if f.arrives(f.read(0, mib), 0, mib); time.Since(began) > firstPause {
			t.Errorf("it waited %s for the next attempt", time.Since(began))
		}
	})
}

func TestASlowTransferThatMovesOutlastsTheTimeout(t *testing.T) {
	onFabric(t, 25*mib, 1, func(f *fabric) {
		w := f.wires[0]
		w.cut()
		result := f.read(0, 25*mib)
		for range 4 { // A window gets through each time.
			time.Sleep(timeout * 2 / 5)
			f.locked(func() {
				w.dead = false
				w.conns[0].deliver()
				w.dead = true
			})
		}
		f.arrives(result, 0, 25*mib)
		f.wantNotes()
	})
}

func TestACanceledReadNeverLandsAndSparesTheOthers(t *testing.T) {
	onFabric(t, 2*mib, 1, func(f *fabric) {
		f.wires[0].cut()
		ctx, cancel := context.WithCancel(f.Context())
		canceled, other := f.start(ctx, verbs.Read, f.segment(run(0, mib))), f.read(mib, mib)
		synctest.Wait()
		began := time.Now()
		cancel()
		if err := <-canceled; !errors.Is(err, context.Canceled) || time.Since(began) > grace {
			t.Fatalf("after %s: %v", time.Since(began), err)
		}
		f.wires[0].mend()
		if f.arrives(other, mib, mib); !bytes.Equal(f.local[:mib], make([]byte, mib)) {
			t.Error("it landed")
		}
		f.wantNotes()
	})
}

func TestACanceledReadThatDrainsCostsNoConnection(t *testing.T) {
	onFabric(t, 9*mib, 1, func(f *fabric) {
		f.wires[0].cut()
		ctx, cancel := context.WithCancel(f.Context())
		result := f.start(ctx, verbs.Read, f.segment(run(0, 9*mib)))
		synctest.Wait()
		cancel()
		synctest.Wait()
		f.wires[0].mend()
		err := <-result
		if time.Sleep(time.Minute); !errors.Is(err, context.Canceled) || len(f.wires[0].conns) != 1 || len(f.wires[0].carried) != Window {
			t.Errorf("%v, after %d batches on %d connections", err, len(f.wires[0].carried), len(f.wires[0].conns))
		}
	})
}

func TestARevokedKeyFailsOnlyItsRead(t *testing.T) {
	onFabric(t, 2*mib, 1, func(f *fabric) {
		f.wires[0].cut()
		stale := f.segment(run(0, mib))
		stale.Remote.Keys = keys(revokedKey)
		refused := f.start(f.Context(), verbs.Read, stale)
		synctest.Wait()
		behind := f.read(mib, mib)
		synctest.Wait()
		f.wires[0].mend()
		if err := <-refused; !errors.Is(err, transport.ErrStale) {
			t.Error(err)
		}
		f.arrives(behind, mib, mib)
		f.wantNotes()
	})
}

func TestAWriteThatSucceededCannotLandAgain(t *testing.T) {
	onFabric(t, 4*mib, 2, func(f *fabric) {
		f.arrives(f.withSecondWireDead(verbs.Write, 4*mib), 0, 4*mib)
		for _, chain := range f.wires[0].carried {
			if chain[len(chain)-1].Op != verbs.Read {
				t.Error("nothing proves that a write has reached memory")
			}
		}
		nextUse := bytes.Repeat([]byte{7}, 4*mib)
		f.locked(func() { copy(f.remote, nextUse) })
		if f.wires[1].mend(); !bytes.Equal(f.remote, nextUse) {
			t.Error("the first attempt landed late")
		}
	})
}

func TestEachGPUOfABatchIsFlushed(t *testing.T) {
	c := cutter{Lane: Lane{MaxMessage: roomy}}
	var segments []Segment
	for i, flush := range []*Flush{{GPU: 0, Keys: keys(1)}, {GPU: 0, Keys: keys(2)}, nil, {GPU: 1, Keys: keys(3)}} {
		local := &Memory{Address: uint64(i) * mib, Keys: keys(localKey), Flush: flush}
		segments = append(segments, Segment{Local: local, Remote: &Memory{Keys: keys(remoteKey)}, Pieces: []transport.Piece{run(8, 8)}})
	}
	_, flushes := c.cut(verbs.Read, segments, span{to: cursor{segment: len(segments)}}, nil)
	if want := []verbs.Request{c.readBack(8, 1), c.readBack(3*mib+8, 3)}; !slices.Equal(flushes, want) {
		t.Errorf("got %+v", flushes)
	}
}
