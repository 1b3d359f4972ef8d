//go:build linux

package transfer

import (
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file moves the same pieces as the engine, with nothing but system calls or copies.

const maxVector = 1024

// threads is how many goroutines the engine has copying for one request.
func threads() int { return min(4, runtime.GOMAXPROCS(0)) }

// inParallel shares steps out among the threads.
func inParallel(steps int, step func(int) error) error {
	var next atomic.Int64
	var running sync.WaitGroup
	errs := make([]error, threads())
	for thread := range errs {
		running.Go(func() {
			for i := int(next.Add(1) - 1); i < steps && errs[thread] == nil; i = int(next.Add(1) - 1) {
				errs[thread] = step(i)
			}
		})
	}
	running.Wait()
	return errors.Join(errs...)
}

func (r *kvRig) writev() sample {
	buffers := net.Buffers(slices.Clone(r.source))
	return r.receiver.measure(r.bytes(), func() {
		reading := r.receiver.client.Go("Receiver.Readv", None{}, nil, nil)
		_, err := buffers.WriteTo(r.stream)
		must(r.b, errors.Join(err, (<-reading.Done).Error))
	})
}

func (r *Receiver) Readv(None, *None) error {
	socket, err := r.stream.(*net.TCPConn).SyscallConn()
	if err != nil {
		return err
	}
	left := r.vector
	err = socket.Read(func(fd uintptr) bool {
		for len(left) > 0 {
			moved, _, errno := unix.Syscall(unix.SYS_READV, fd, uintptr(unsafe.Pointer(&left[0])), uintptr(min(len(left), maxVector)))
			if errno == unix.EAGAIN {
				return false
			} else if errno != 0 || moved == 0 {
				break
			}
			n := int(moved)
			for ; len(left) > 0 && n >= int(left[0].Len); left = left[1:] {
				n -= int(left[0].Len)
			}
			if n > 0 {
				left[0].Base = (*byte)(unsafe.Add(unsafe.Pointer(left[0].Base), n))
				left[0].SetLen(int(left[0].Len) - n)
			}
		}
		return true
	})
	if err == nil && len(left) > 0 {
		err = io.ErrUnexpectedEOF
	}
	return err
}

func (r *kvRig) processRead() sample {
	remote := make([]unix.RemoteIovec, len(r.source))
	for i, piece := range r.source {
		remote[i] = unix.RemoteIovec{Base: uintptr(unsafe.Pointer(&piece[0])), Len: len(piece)}
	}
	r.receiver.call("Locate", remote, nil)
	return r.receiver.measure(r.bytes(), func() { r.receiver.call("ProcessRead", None{}, nil) })
}

func (r *Receiver) Locate(remote []unix.RemoteIovec, _ *None) error {
	r.remote = remote
	return nil
}

func (r *Receiver) ProcessRead(None, *None) error {
	return inParallel(len(r.vector)/requestBlocks, func(i int) error {
		_, err := unix.ProcessVMReadv(os.Getppid(), r.vector[i*requestBlocks:][:requestBlocks], r.remote[i*requestBlocks:][:requestBlocks], 0)
		return err
	})
}

// memcpy has the receiver copy into its cache from memory of its own.
func (r *kvRig) memcpy(method string) sample {
	r.shuffle()
	r.receiver.call("Fill", None{}, nil)
	return r.receiver.measure(r.bytes(), func() { r.receiver.call(method, None{}, nil) })
}

// Fill gives the memory that copies come from new bytes, and lays blocks out in it as a peer's cache would.
func (r *Receiver) Fill(None, *None) error {
	scramble(r.landing.Bytes())
	tensors, blocks, size := len(r.cache.Tensors()), r.cache.Layout().Blocks, len(r.target[0])
	r.own = r.own[:0]
	for request := range slices.Chunk(rand.Perm(blocks), requestBlocks) {
		for tensor := range tensors {
			for _, block := range request {
				r.own = append(r.own, r.landing.Bytes()[(tensor*blocks+block)*size:][:size])
			}
		}
	}
	return nil
}

func (r *Receiver) Scatter(None, *None) error {
	return inParallel(len(r.target)/requestBlocks, func(step int) error {
		for i := step * requestBlocks; i < (step+1)*requestBlocks; i++ {
			copy(r.target[i], r.own[i])
		}
		return nil
	})
}

func (r *Receiver) Bulk(None, *None) error {
	tensors := r.cache.Tensors()
	return inParallel(len(tensors), func(i int) error {
		copy(tensors[i].Host, r.landing.Bytes()[i*len(tensors[i].Host):])
		return nil
	})
}
