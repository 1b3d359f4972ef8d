package core

import (
	"io"
	"net"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

func vectoredMovers(stream net.Conn, heard *atomic.Bool) (in, out mover, ok bool) {
	conn, ok := stream.(*net.TCPConn)
	if !ok {
		return nil, nil, false
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, nil, false
	}
	return newVectored(unix.SYS_READV, raw.Read, heard), newVectored(unix.SYS_WRITEV, raw.Write, new(atomic.Bool)), true
}

// vectored moves bytes straight between memory and a non-blocking socket. It
// enters the guard for each system call, and waits in Go's poller outside it.
type vectored struct {
	trap  uintptr
	poll  func(attempt func(fd uintptr) (done bool)) error
	moved *atomic.Bool

	// The state of a move is kept here, so that none allocates.
	attempt func(fd uintptr) bool
	left    vector
	guard   guard
	err     error
	iovecs  []unix.Iovec
}

func newVectored(trap uintptr, poll func(func(uintptr) bool) error, moved *atomic.Bool) *vectored {
	m := &vectored{trap: trap, poll: poll, moved: moved}
	m.attempt = m.moveUntilBlocked
	return m
}

func (m *vectored) move(v vector, g guard) (vector, error) {
	m.left, m.guard, m.err = v, g, nil
	if err := m.poll(m.attempt); err != nil {
		return m.left, err
	}
	return m.left, m.err
}

func (m *vectored) moveUntilBlocked(fd uintptr) (done bool) {
	for len(m.left) > 0 {
		if !m.guard.enter() {
			m.err = errFenced
			return true
		}
		n, errno := m.call(fd)
		m.guard.leave()
		switch {
		case errno == unix.EAGAIN:
			return false
		case errno == unix.EINTR:
		case errno != 0:
			m.err = errno
			return true
		case n == 0:
			m.err = io.EOF
			return true
		default:
			m.moved.Store(true)
			m.left.advance(n)
		}
	}
	return true
}

func (m *vectored) call(fd uintptr) (int, unix.Errno) {
	m.iovecs = m.iovecs[:0]
	for _, buffer := range m.left {
		iovec := unix.Iovec{Base: unsafe.SliceData(buffer)}
		iovec.SetLen(len(buffer))
		m.iovecs = append(m.iovecs, iovec)
	}
	n, _, errno := unix.Syscall(m.trap, fd, uintptr(unsafe.Pointer(&m.iovecs[0])), uintptr(len(m.iovecs)))
	clear(m.iovecs) // Or they would keep deregistered memory from the collector.
	return int(n), errno
}
