package store

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
)

// session serves one connection.
type session struct {
	table *table
	// transit pays for requests and replies. spent is the present request's part of it, and parked the waiter's.
	transit       *budget
	spent, parked int64
	in            decoder
	// held are the values that the present reply carries.
	held []*value

	waiter *waiter
	// waking answers the waiter, while requests are still read.
	waking  sync.WaitGroup
	writing sync.Mutex
	out     encoder
}

// A reply is written once the table is unlocked, so that a client that does not read holds up nobody.
type reply func(encoder)

func newSession(t *table, transit *budget, conn io.ReadWriter) *session {
	s := &session{table: t, transit: transit, out: encoder{bufio.NewWriterSize(conn, 512)}}
	s.in = decoder{in: bufio.NewReaderSize(conn, 512), reserve: func(n int) error { return s.spend(cost(n)) }}
	return s
}

func (s *session) spend(n int64) error {
	err := s.transit.take(n)
	if err == nil {
		s.spent += n
	}
	return err
}

// validate reads the request that must come first.
func (s *session) validate() error {
	if op(s.in.u8()) != opValidate || s.in.u32() != magic && s.in.err == nil {
		return fmt.Errorf("its greeting is %w", errProtocol)
	}
	return s.in.err
}

// serve returns why the connection must end. The caller closes it, and then calls end.
func (s *session) serve() error {
	for {
		if err := s.serveOne(); err != nil {
			return err
		}
	}
}

func (s *session) end() { s.endWait(false) }

func (s *session) serveOne() error {
	defer s.settle()
	r, err := s.in.request()
	if err != nil {
		return err
	}
	if s.waiter != nil {
		s.table.Lock()
		pending := len(s.waiter.places) > 0
		s.table.Unlock()
		if pending && (r.op == opWait || r.op == opBarrier) {
			return fmt.Errorf("a second wait on one connection is %w", errProtocol)
		} else if !pending || r.op == opCancelWait {
			s.endWait(r.op == opQueuePop)
		}
	}
	s.table.Lock()
	answer, err := s.apply(r)
	s.table.Unlock()
	if err != nil || answer == nil {
		return err
	}
	return s.write(answer)
}

// settle gives back what one request has taken.
func (s *session) settle() {
	s.transit.give(s.spent)
	s.table.Lock()
	defer s.table.Unlock()
	for _, v := range s.held {
		s.table.release(v)
	}
	s.spent, s.held = 0, nil
}

func (s *session) write(answer reply) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	answer(s.out)
	return s.out.Flush()
}

func (s *session) apply(r request) (reply, error) {
	t := s.table
	switch r.op {
	case opSet, opMultiSet:
		for i, key := range r.keys {
			if err := t.set(key, r.values[i]); err != nil {
				return nil, err
			}
		}
		return nil, nil
	case opAppend:
		return nil, t.append(r.keys[0], r.values[0])
	case opCompareSet:
		if err := t.compareSet(r.keys[0], r.values[0], r.values[1]); err != nil || t.values[r.keys[0]] == nil {
			return func(e encoder) { e.value(r.values[0]) }, err // For an absent key, torch answers with what was expected.
		}
		return s.valuesOf(r.keys), nil
	case opGet, opMultiGet:
		return s.valuesOf(r.keys), nil
	case opAdd:
		total, err := t.add(r.keys[0], r.number)
		return number(total), err
	case opDelete:
		if t.delete(r.keys[0]) {
			return number(1), nil
		}
		return number(0), nil
	case opNumKeys:
		return number(len(t.values)), nil
	case opListKeys:
		return s.listKeys()
	case opCheck:
		if len(slices.DeleteFunc(r.keys, t.has)) > 0 {
			return status(notReady), nil
		}
		return status(ready), nil
	case opWait:
		return s.await(park(t.awaiting, slices.DeleteFunc(r.keys, t.has))), nil
	case opBarrier:
		w, err := t.arrive(r.keys[0], r.number)
		return s.await(w), err
	case opCancelWait:
		return status(notReady), nil
	case opQueuePush:
		return nil, t.push(r.keys[0], r.values[0])
	case opQueuePop:
		return s.pop(r.keys[0]), nil
	case opQueueLen:
		return number(len(t.queues[r.keys[0]])), nil
	case opPing:
		return func(e encoder) { e.u32(uint32(r.number)) }, nil
	default:
		return nil, errors.New("it sent a second greeting")
	}
}

func number[N int | int64](n N) reply { return func(e encoder) { e.i64(int64(n)) } }
func status(b byte) reply             { return func(e encoder) { e.u8(b) } }

func (s *session) valuesOf(keys []string) reply {
	for _, key := range keys {
		s.held = append(s.held, s.table.hold(key))
	}
	return func(e encoder) {
		for _, v := range s.held {
			e.value(v.bytes())
		}
	}
}

func (s *session) pop(key string) reply {
	first, length := s.table.pop(key)
	s.held = append(s.held, first)
	return func(e encoder) {
		if e.i64(int64(length)); first != nil {
			e.value(first.data)
		}
	}
}

func (s *session) listKeys() (reply, error) {
	var price int64
	for key := range s.table.values {
		price += cost(len(key))
	}
	if err := s.spend(price); err != nil {
		return nil, err
	}
	keys := slices.Collect(maps.Keys(s.table.values))
	return func(e encoder) { e.keys(keys) }, nil
}

// await answers at once if nothing was parked. Otherwise the waiter takes over what its request has paid.
func (s *session) await(w *waiter) reply {
	if w == nil {
		return status(ready)
	}
	s.waiter, s.parked, s.spent = w, s.spent, 0
	s.waking.Go(func() {
		if <-w.over; w.satisfied {
			_ = s.write(status(ready)) // The reader finds a broken connection too.
		}
	})
	return nil
}

// endWait returns when the waiter has been answered, or never will be. If it was
// woken for an item of a queue and does not come for it, the next in line is woken.
func (s *session) endWait(pops bool) {
	w := s.waiter
	if w == nil {
		return
	}
	s.table.Lock()
	if w.withdraw(); w.offered != nil && !pops {
		s.table.offer(*w.offered)
	}
	s.table.Unlock()
	s.waking.Wait()
	s.transit.give(s.parked)
	s.waiter, s.parked = nil, 0
}
