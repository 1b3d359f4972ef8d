package link

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"runtime"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb"
)

const (
	// outboxSize is how many bytes may queue before senders wait. They wait no
	// longer than the link's time-out for a peer that has stopped reading.
	outboxSize = 16 << 20
	// writeSize is the most that is written under one deadline, and the largest buffer that is kept.
	writeSize = 256 << 10
)

// outbox queues encoded frames, so that all that were sent during one write go out in the next.
type outbox struct {
	wake chan struct{}

	mu      sync.Mutex
	queued  []byte
	writing bool
	moved   chan struct{} // Closed when the writer has made progress; nil if nobody waits.
}

func newOutbox() *outbox { return &outbox{wake: make(chan struct{}, 1)} }

// put queues a frame once there is room. link is the link's context.
func (o *outbox) put(ctx, link context.Context, frame *pb.Frame) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.queued) >= outboxSize {
		if err := o.await(ctx, link); err != nil {
			return err
		}
	}
	if link.Err() != nil {
		return context.Cause(link)
	}
	return o.append(frame)
}

// putNow queues a small frame, room or not, for a sender that must not wait.
func (o *outbox) putNow(frame *pb.Frame) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_ = o.append(frame) // Only a payload can make a frame too large.
}

// drain waits until nothing is left to write.
func (o *outbox) drain(ctx, link context.Context) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.queued) > 0 || o.writing {
		if err := o.await(ctx, link); err != nil {
			return err
		}
	}
	return nil
}

// pump writes frames to conn, and a keepalive at intervals, until that fails or the link ends.
func (o *outbox) pump(link context.Context, conn net.Conn, timeout time.Duration) error {
	keepalive := time.NewTicker(timeout / keepalives)
	defer keepalive.Stop()
	var batch []byte
	for {
		select {
		case <-link.Done():
			return link.Err()
		case <-keepalive.C:
			o.putNow(&pb.Frame{})
		case <-o.wake:
			runtime.Gosched() // Others that are ready to send then share this write.
		}
		for batch = o.swap(batch); len(batch) > 0; batch = o.swap(batch) {
			for part := range slices.Chunk(batch, writeSize) {
				if err := conn.SetWriteDeadline(time.Now().Add(timeout)); err != nil {
					return err
				}
				if _, err := conn.Write(part); err != nil {
					return err
				}
			}
		}
	}
}

// swap takes what is queued, in exchange for a buffer that has been written.
func (o *outbox) swap(written []byte) []byte {
	if cap(written) > writeSize {
		written = nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	batch := o.queued
	o.queued, o.writing = written[:0], len(batch) > 0
	if o.moved != nil {
		close(o.moved)
		o.moved = nil
	}
	return batch
}

func (o *outbox) append(frame *pb.Frame) error {
	size := proto.Size(frame)
	if size > maxFrame {
		return fmt.Errorf("a %s of %d bytes is over the limit of %d MiB for an actor message", frame.Type, size, MaxMessage>>20)
	}
	queued, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(binary.AppendUvarint(o.queued, uint64(size)), frame)
	if err != nil {
		return err
	}
	o.queued = queued
	select {
	case o.wake <- struct{}{}:
	default:
	}
	return nil
}

// await lets go of the lock until the writer has made progress.
func (o *outbox) await(ctx, link context.Context) error {
	if o.moved == nil {
		o.moved = make(chan struct{})
	}
	moved := o.moved
	o.mu.Unlock()
	defer o.mu.Lock()
	select {
	case <-moved:
		return nil
	case <-link.Done():
		return context.Cause(link)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
