package core

import (
	"errors"
	"net"
	"sync/atomic"
)

// A guard decides whether memory may be touched. Whoever enters must leave
// without waiting for the peer.
type guard interface {
	enter() bool
	leave()
}

// errFenced reports that a guard refused entry.
var errFenced = errors.New("fenced")

// unguarded is for a link's own buffers.
type unguarded struct{}

func (unguarded) enter() bool { return true }
func (unguarded) leave()      {}

// A vector is the buffers of one read or write that have yet to be moved. None is empty.
type vector [][]byte

func (v *vector) advance(n int) {
	for n > 0 {
		first := (*v)[0]
		if n < len(first) {
			(*v)[0] = first[n:]
			return
		}
		n -= len(first)
		*v = (*v)[1:]
	}
}

func (v vector) size() (n int) {
	for _, buffer := range v {
		n += len(buffer)
	}
	return n
}

// A mover is one direction of a connection, and belongs to one goroutine.
type mover interface {
	// move reads or writes the whole vector, and returns what is left of it after an error.
	move(vector, guard) (vector, error)
}

// newMovers returns the two directions of a stream. In sets heard whenever bytes arrive.
func newMovers(stream net.Conn, heard *atomic.Bool) (in, out mover) {
	if in, out, ok := vectoredMovers(stream, heard); ok {
		return in, out
	}
	return &copyingReader{stream: stream, heard: heard}, &copyingWriter{stream: stream}
}

// copyBuffer is the size of the buffer between registered memory and a stream,
// such as TLS, whose calls block and so cannot be made under a guard.
const copyBuffer = 64 << 10

type copyingReader struct {
	stream net.Conn
	heard  *atomic.Bool
	buffer [copyBuffer]byte
	unread []byte
}

func (r *copyingReader) move(v vector, g guard) (vector, error) {
	for len(v) > 0 {
		if len(r.unread) == 0 {
			n, err := r.stream.Read(r.buffer[:])
			if n == 0 && err != nil {
				return v, err
			}
			r.unread = r.buffer[:n]
			r.heard.Store(true)
		}
		if !g.enter() {
			return v, errFenced
		}
		for len(v) > 0 && len(r.unread) > 0 {
			n := copy(v[0], r.unread)
			r.unread = r.unread[n:]
			v.advance(n)
		}
		g.leave()
	}
	return nil, nil
}

type copyingWriter struct {
	stream net.Conn
	buffer [copyBuffer]byte
}

func (w *copyingWriter) move(v vector, g guard) (vector, error) {
	for len(v) > 0 {
		if !g.enter() {
			return v, errFenced
		}
		filled := 0
		for len(v) > 0 && filled < len(w.buffer) {
			n := copy(w.buffer[filled:], v[0])
			filled += n
			v.advance(n)
		}
		g.leave()
		if _, err := w.stream.Write(w.buffer[:filled]); err != nil {
			return v, err
		}
	}
	return nil, nil
}

// moveBytes moves one buffer that belongs to the link, using scratch as the vector.
func moveBytes(m mover, scratch *[1][]byte, buffer []byte) error {
	if len(buffer) == 0 {
		return nil
	}
	scratch[0] = buffer
	_, err := m.move(scratch[:], unguarded{})
	return err
}

// moveFiller keeps a stream in step after a fence: it reads n bytes and drops
// them, or writes n zeros.
func moveFiller(m mover, n int) error {
	var scratch [1][]byte
	filler := make([]byte, min(n, copyBuffer))
	for ; n > 0; n -= len(filler) {
		if err := moveBytes(m, &scratch, filler[:min(n, len(filler))]); err != nil {
			return err
		}
	}
	return nil
}
