//go:build linux && cgo

package verbs

/*
#cgo noescape mv_poll
#cgo nocallback mv_poll
#include "calls.h"
*/
import "C"

import (
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A CQ collects the completions of queue pairs. One goroutine at a time may use it.
type CQ struct {
	cq    *C.struct_mv_cq
	found [C.MV_POLL]Completion

	channel *C.struct_mv_comp_channel
	// file is a second descriptor of the channel, for Go's poller.
	file    *os.File
	events  chan struct{}
	watcher sync.WaitGroup
}

// NewSilentCQ returns a queue for queue pairs that only answer, and so complete nothing.
func (d *Device) NewSilentCQ() (*CQ, error) {
	cq, errno := C.mv_create_cq(d.context, 1, nil, 0)
	if cq == nil {
		return nil, failed("ibv_create_cq", errno)
	}
	return &CQ{cq: cq}, nil
}

// NewCQ returns a queue with room for depth completions, which can be waited for.
func (d *Device) NewCQ(depth int) (*CQ, error) {
	channel, errno := C.mv_create_comp_channel(d.context)
	if channel == nil {
		return nil, failed("ibv_create_comp_channel", errno)
	}
	q := &CQ{channel: channel, events: make(chan struct{}, 1)}
	vector := rand.N(max(1, d.context.num_comp_vectors)) // Spreads interrupts over the cores.
	if q.cq, errno = C.mv_create_cq(d.context, C.int(depth), channel, vector); q.cq == nil {
		q.Close()
		return nil, failed("ibv_create_cq", errno)
	}
	if err := q.watch(); err != nil {
		q.Close()
		return nil, fmt.Errorf("watch a completion channel: %w", err)
	}
	return q, nil
}

// watch passes the channel's events on, from a goroutine that sleeps in Go's poller.
func (q *CQ) watch() error {
	if err := unix.SetNonblock(int(q.channel.fd), true); err != nil {
		return err
	}
	fd, err := unix.FcntlInt(uintptr(q.channel.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	q.file = os.NewFile(uintptr(fd), "completion channel")
	raw, err := q.file.SyscallConn()
	if err != nil {
		return err
	}
	q.watcher.Go(func() {
		// It ends when the file is closed or the device is gone. The caller's own deadline finds the latter.
		_ = raw.Read(func(uintptr) bool {
			errno := C.mv_take_event(q.channel)
			for ; errno == 0; errno = C.mv_take_event(q.channel) {
				select {
				case q.events <- struct{}{}:
				default:
				}
			}
			return syscall.Errno(errno) != syscall.EAGAIN
		})
	})
	return nil
}

// Arm has Events tell of the next completion. It misses those that are there
// already, so Poll after it and before waiting.
func (q *CQ) Arm() error { return check("ibv_req_notify_cq", C.mv_arm(q.cq)) }

// Events receives when an armed queue may have a completion.
func (q *CQ) Events() <-chan struct{} { return q.events }

// Poll takes some of the completions that are there. They are valid until the next call.
func (q *CQ) Poll() ([]Completion, error) {
	count := C.mv_poll(q.cq, (*C.struct_mv_completion)(unsafe.Pointer(&q.found)))
	if count < 0 {
		return nil, failed("ibv_poll_cq", nil)
	}
	return q.found[:count], nil
}

// Close destroys the queue.
func (q *CQ) Close() {
	if q.file != nil {
		q.file.Close()
		q.watcher.Wait()
	}
	if q.cq != nil {
		C.mv_destroy_cq(q.cq)
	}
	if q.channel != nil {
		C.mv_destroy_comp_channel(q.channel)
	}
}
