package meter

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestNoCountIsLostOrRepeatedAmongFlushes(t *testing.T) {
	var sum Count
	m := New(func(counts []Count, _ time.Duration) {
		for _, c := range counts {
			sum.Bytes, sum.Operations, sum.Failures = sum.Bytes+c.Bytes, sum.Operations+c.Operations, sum.Failures+c.Failures
		}
	})
	counter := m.Counter(Flow{})
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			for i := range 10_000 {
				if counter.Moved(3); i%10 == 0 {
					counter.Failed()
					m.Flush()
				}
			}
		})
	}
	all.Wait()
	if m.Flush(); sum != (Count{Bytes: 120_000, Operations: 44_000, Failures: 4_000}) {
		t.Errorf("got %+v", sum)
	}
}

func TestItReportsByItselfAndOnlyWhatHasMoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reports := make(chan []Count, 10)
		m := New(func(counts []Count, _ time.Duration) { reports <- counts })
		m.Counter(Flow{Peer: "idle"})
		busy := m.Counter(Flow{Peer: "busy"})
		for range 2 {
			busy.Moved(5)
			busy.Moved(2)
			time.Sleep(time.Hour)
			if len(reports) != 1 || !slices.Equal(<-reports, []Count{{Flow{Peer: "busy"}, 7, 2, 0}}) {
				t.Fatal("want one report, of the busy flow")
			}
		}
	})
}

func BenchmarkMoved(b *testing.B) {
	counter := New(func([]Count, time.Duration) {}).Counter(Flow{})
	for b.Loop() {
		counter.Moved(1)
	}
}
