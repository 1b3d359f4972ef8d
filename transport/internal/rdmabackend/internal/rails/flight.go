package rails

import (
	"context"
	"fmt"
	"time"

	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

// A flight is the life of one connection. Only its rail's goroutine uses it.
type flight struct {
	rail *rail
	conn Conn
	cutter
	// A chain's id is its batch's position here, and free lists the unused ones.
	batches []batch
	free    []uint64
	// heard is when a completion last came, or the connection ceased to be idle.
	heard time.Time
}

func newFlight(r *rail, conn Conn) *flight {
	f := &flight{rail: r, conn: conn, cutter: cutter{Lane: conn.Lane(), chain: make([]verbs.Request, 0, verbs.MaxChain)}}
	f.batches = make([]batch, f.Batches)
	for id := range f.batches {
		f.free = append(f.free, uint64(id))
	}
	return f
}

func (f *flight) idle() bool { return len(f.free) == len(f.batches) }

// fly moves batches until the connection must be destroyed, and says why.
func (f *flight) fly(ctx context.Context) error {
	// A NIC may retry for minutes or for ever. This leaves the other rails half of the time-out.
	limit := f.rail.set.timeout / 2
	deadline := time.NewTimer(limit)
	defer deadline.Stop()
	for armed := false; ; {
		if err := f.post(); err != nil {
			return err
		}
		found, err := f.reap()
		switch {
		case err != nil:
			return err
		case f.holdsEvicted():
			return errEvicted
		case found:
			continue
		case f.idle():
			deadline.Stop()
		case !armed:
			if err := f.conn.Arm(); err != nil {
				return err
			}
			armed = true
			continue
		case time.Since(f.heard) >= limit:
			return fmt.Errorf("no completion for %s", limit)
		default:
			deadline.Reset(limit - time.Since(f.heard))
		}
		select {
		case <-f.conn.Events():
			armed = false
		case <-f.rail.kicks:
		case <-deadline.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// post takes batches while there is room. Chains are built and posted outside the lock.
func (f *flight) post() error {
	s := f.rail.set
	for len(f.free) > 0 {
		id := f.free[len(f.free)-1]
		s.mu.Lock()
		taken := s.take(f.rail, &f.cutter, &f.batches[id])
		s.mu.Unlock()
		if !taken {
			break
		}
		if f.idle() {
			f.heard = time.Now()
		}
		f.free = f.free[:len(f.free)-1]
		if err := f.conn.Post(id, f.chain); err != nil {
			return err
		}
	}
	return nil
}

// reap deals with the completions that are there, and reports whether there were any.
func (f *flight) reap() (found bool, err error) {
	if f.idle() {
		return false, nil
	}
	completions, err := f.conn.Poll()
	if len(completions) == 0 {
		return false, err
	}
	f.heard = time.Now()
	s := f.rail.set
	for _, c := range completions {
		switch b := &f.batches[c.ID]; {
		case c.Status != verbs.Success:
			return true, blame(b.transfer, c)
		case len(b.flushes) > 0:
			if err := f.conn.PostLoopback(c.ID, b.flushes); err != nil {
				return true, fmt.Errorf("flush GPU memory: %w", err)
			}
			b.flushes = b.flushes[:0]
		default:
			s.mu.Lock()
			s.arrived(f.rail, b, f.heard)
			s.mu.Unlock()
			f.free = append(f.free, c.ID)
		}
	}
	return true, nil
}

func (f *flight) holdsEvicted() bool {
	for i := range f.batches {
		if t := f.batches[i].transfer; t != nil && t.evicted.Load() {
			return true
		}
	}
	return false
}
