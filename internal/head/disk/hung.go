package disk

import (
	"fmt"
	"time"
)

// HungError is a write that the disk has not finished in time. It may yet take effect, as may one that a crash cuts short.
type HungError struct {
	dir     string
	waited  time.Duration
	ended   chan struct{}
	outcome error
}

func (e *HungError) Error() string {
	return fmt.Sprintf("the disk of %s has not finished a write in %v; look at that disk, or replace this head", e.dir, e.waited)
}

// Wait returns the write's own error, once it has ended.
func (e *HungError) Wait() error {
	<-e.ended
	return e.outcome
}

// inTime runs write, and gives up on it after Patience. Raft sends heartbeats while
// it waits for its disk, so a leader that waited for ever would never be replaced.
func (s *Store) inTime(write func() error) error {
	if s.Patience == 0 {
		return write()
	}
	hung := &HungError{dir: s.dir, waited: s.Patience, ended: make(chan struct{})}
	s.writing.Go(func() {
		defer close(hung.ended)
		hung.outcome = write()
	})
	const slices = 10 // However long this process is paused, that costs the disk only one.
	for range slices {
		select {
		case <-hung.ended:
			return hung.outcome
		case <-time.After(s.Patience / slices):
		}
	}
	return hung
}
