package rails

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

// A transfer is one call of Move. The set's lock guards it until it has settled.
type transfer struct {
	op       verbs.Op
	segments []Segment
	// todo is what no rail has. The transfer is in the queue while there is any.
	todo []span
	// flying counts the batches that rails have.
	flying int
	err    error
	// unfenced are the connections that broke with a write of this transfer in flight.
	unfenced []Conn
	// settled is closed when nothing is left to do or in flight.
	settled chan struct{}
	// evicted tells rails to destroy their connections rather than finish its batches.
	evicted atomic.Bool
}

// A batch is one chain of requests in flight.
type batch struct {
	// transfer is nil once the batch has been handed back.
	transfer *transfer
	span
	// flushes are posted when the chain has completed, and the batch has arrived when they have.
	flushes []verbs.Request
}

// The methods below need the set's lock.

func (s *Set) enqueue(t *transfer, todo span) {
	if len(t.todo) == 0 {
		s.queue = append(s.queue, t)
	}
	t.todo = append(t.todo, todo)
	for _, r := range s.rails {
		// A full rail comes for more by itself. One that is down tries again now only if none is up.
		if r.up && r.flying < Window || !r.up && s.lightest() < 0 {
			r.kick()
		}
	}
}

// lightest returns the fewest batches that a working rail has in flight, or -1 if none works.
func (s *Set) lightest() int {
	fewest := -1
	for _, r := range s.rails {
		if r.up && (fewest < 0 || r.flying < fewest) {
			fewest = r.flying
		}
	}
	return fewest
}

// take fills in b and the cutter's chain with a rail's next batch, if it should have one.
func (s *Set) take(r *rail, c *cutter, b *batch) bool {
	// Otherwise the first rail to wake would take all of a transfer that fits its window.
	if r.yielded = len(s.queue) > 0 && r.flying > s.lightest()+1; r.yielded {
		return false
	}
	for len(s.queue) > 0 {
		s.turn %= len(s.queue)
		t := s.queue[s.turn]
		next := &t.todo[len(t.todo)-1]
		b.from = next.from
		b.to, b.flushes = c.cut(t.op, t.segments, *next, b.flushes[:0])
		if next.from = b.to; !next.from.before(next.to) {
			t.todo = t.todo[:len(t.todo)-1]
		}
		if len(t.todo) == 0 {
			s.queue = slices.Delete(s.queue, s.turn, s.turn+1)
		} else {
			s.turn++
		}
		if len(c.chain) > 0 {
			b.transfer = t
			t.flying++
			r.flying++
			s.kickYielded()
			return true
		}
		t.settleIfDone()
	}
	return false
}

func (s *Set) kickYielded() {
	for _, r := range s.rails {
		if r.yielded && r.flying <= s.lightest()+1 {
			r.yielded = false
			r.kick()
		}
	}
}

// arrived takes back a batch that is complete.
func (s *Set) arrived(r *rail, b *batch, now time.Time) {
	s.progress, r.failure, r.refusal = now, nil, nil
	b.release(r)
}

// lost takes back a batch whose connection has been destroyed, to be sent again.
func (s *Set) lost(r *rail, b *batch, conn Conn) {
	if t := b.transfer; t.err == nil {
		s.enqueue(t, b.span)
		if t.op == verbs.Write && !slices.Contains(t.unfenced, conn) {
			t.unfenced = append(t.unfenced, conn)
		}
	}
	b.release(r)
}

func (b *batch) release(r *rail) {
	r.flying--
	b.transfer.flying--
	b.transfer.settleIfDone()
	b.transfer = nil
}

// fail gives out no more of a transfer, unless it has already ended.
func (s *Set) fail(t *transfer, err error) {
	if t.err != nil || t.done() {
		return
	}
	t.err, t.todo = err, nil
	s.queue = slices.DeleteFunc(s.queue, func(queued *transfer) bool { return queued == t })
	t.settleIfDone()
}

func (t *transfer) done() bool { return len(t.todo) == 0 && t.flying == 0 }

func (t *transfer) settleIfDone() {
	if t.done() {
		close(t.settled)
	}
}
