package clustertest

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Each direction of a wire holds at most a megabyte, beside what its sockets do.
const (
	chunkSize   = 16 << 10
	chunksAhead = 64
)

// wire relays one connection, and holds its bytes back while its ends are parted.
// The dialler has one end of a socket pair, so that its buffers and deadlines are real.
type wire struct {
	route
	near, far net.Conn
	ctx       context.Context
	cancel    context.CancelFunc
	// severed means that one end is dead, and that nothing it still says may pass.
	severed atomic.Bool
}

// splice takes over far, and returns the dialler's end. The fabric is locked.
func (f *fabric) splice(r route, far net.Conn) (net.Conn, error) {
	dialler, near, err := socketPair()
	if err != nil {
		far.Close()
		return nil, err
	}
	w := &wire{route: r, near: near, far: far}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	f.wires[w] = struct{}{}
	f.relays.Go(func() {
		var back sync.WaitGroup
		back.Go(func() { w.relay(f, r.back(), near, far) })
		w.relay(f, r, far, near)
		back.Wait()
		w.close()
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.wires, w)
	})
	return dialler, nil
}

// A chunk is bytes on their way, or with none the end of the stream.
type chunk struct {
	data []byte
	due  time.Time
}

// relay copies one direction. It reads ahead, so that a delay costs time and not bandwidth.
// A source that has stopped listening may still have sent its last words, so only the end of a read closes the other side.
func (w *wire) relay(f *fabric, r route, to, from net.Conn) {
	chunks := make(chan chunk, chunksAhead)
	f.relays.Go(func() {
		defer close(chunks)
		buffer := make([]byte, chunkSize)
		for err := error(nil); err == nil; {
			var n int
			n, err = from.Read(buffer)
			chunks <- chunk{slices.Clone(buffer[:n]), time.Now().Add(f.delay(r))}
		}
	})
	for c := range chunks {
		if !f.cross(w.ctx, r, time.Until(c.due)) || len(c.data) == 0 || w.severed.Load() {
			to.Close()
			continue // Until the other direction has closed the source.
		}
		_, _ = to.Write(c.data) // If this fails, so does the other direction's read.
	}
}

// sever ends the wire for a member that has died. If the ends are parted, the other one finds out when they are joined again.
func (w *wire) sever(dead string, parted bool) {
	w.severed.Store(true)
	switch {
	case !parted:
		w.close()
	case dead == w.from:
		w.near.Close()
	default:
		w.far.Close()
	}
}

func (w *wire) close() {
	w.cancel()
	w.near.Close()
	w.far.Close()
}

func socketPair() (a, b net.Conn, err error) {
	syscall.ForkLock.RLock() // Not every system can set close-on-exec in the same call.
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	a, errA := connOf(fds[0])
	b, errB := connOf(fds[1])
	return a, b, errors.Join(errA, errB)
}

func connOf(fd int) (net.Conn, error) {
	file := os.NewFile(uintptr(fd), "wire")
	defer file.Close()
	return net.FileConn(file)
}
