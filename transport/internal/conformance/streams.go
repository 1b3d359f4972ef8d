package conformance

import (
	"bytes"
	"context"
	"os"
	"runtime"
	"time"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/cuda/cudatest"
	"github.com/muster/muster/transport"
)

// heldCopy queues a copy between two areas of the GPU that does not run until it is released.
func (s *suite) heldCopy(to, from area) (after transport.After, release func()) {
	stream := cudatest.Stream(s, to.gpu)
	release = cudatest.Hold(s, stream.After())
	s.must(stream.Copy([]cuda.Copy{{To: to.Device.Pointer, From: from.Device.Pointer, Size: to.Size()}}))
	return stream.After(), release
}

// wantHeld checks that an operation does not get past device work that is held.
func (s *suite) wantHeld(p pair, operation func(context.Context) error) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.ctx, 100*time.Millisecond)
	defer cancel()
	s.wantFrom(p.far, operation(ctx), context.DeadlineExceeded)
}

// readAfterDeviceWork has a late kernel use the blocks that a read is about to overwrite.
func readAfterDeviceWork(s *suite) {
	p := s.pair()
	c, other := s.copying(p, 100_000), s.copying(p, 1000)
	s.must(s.read(p, other.Piece)) // Pinning may wait for all work, so it is done before any is held.
	old := random(len(c.want))
	c.to.set(old)
	saved := s.area(p.near, OnGPU, make([]byte, len(old)))
	after, release := s.heldCopy(saved, c.to)
	read := func(ctx context.Context) error { return p.link.Read(ctx, []transport.Piece{c.Piece}, after) }

	s.wantHeld(p, read)
	result := inBackground(func() error { return read(s.ctx) })
	s.must(s.read(p, other.Piece))
	release()
	s.must(<-result)
	s.equal(saved.bytes(), old)
	s.equal(c.to.bytes(), c.want)
}

// noticeAfterDeviceWork has a late kernel produce the bytes that a notice announces.
func noticeAfterDeviceWork(s *suite) {
	p := s.pair()
	c := s.copying(p, 100_000)
	c.from.clear()
	stream, release := s.heldCopy(c.from, s.area(p.far, OnGPU, c.want))
	event := cudatest.NewEvent(s, c.from.gpu).Record(stream)
	send := func(ctx context.Context) error { return p.back.Send(ctx, []byte("ready"), event) }

	s.wantHeld(pair{far: p.near}, send)
	sent := inBackground(func() error { return send(s.ctx) })
	release()
	_, err := p.link.Receive(s.ctx)
	s.must(err)
	s.must(s.read(p, c.Piece))
	s.equal(c.to.bytes(), c.want)
	s.must(<-sent)
}

// stalledCopy has a GPU take for ever over a copy, as one may whose queues wait for a
// collective. That must hold up neither registration nor other memory and links.
func stalledCopy(s *suite) {
	if !cudatest.IsDouble(cudatest.Open(s, 0)) {
		s.Skip("only the double can be told to stall")
	}
	const stall = "MUSTER_DOUBLE_STALL"
	p := s.pair()
	other := s.link(p.near, s.open(transport.Config{Name: "other"}))
	c, onHost := s.copyingBetween(p, 100_000, Plain, OnGPU), s.copyingBetween(other, 1000, Plain, Plain)
	s.Setenv(stall, "1")
	defer context.AfterFunc(s.ctx, func() { os.Setenv(stall, "0") })() // Turns a hang into a failure.
	result := inBackground(func() error { return s.read(p, c.Piece) })
	for stacks := make([]byte, 1<<20); len(result) == 0 && !bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("cuda.(*Device).Copy(")); {
		time.Sleep(time.Millisecond)
	}

	p.near.Deregister(s.register(p.near, onHost.to))
	s.must(s.read(other, onHost.Piece))
	s.must(s.ctx.Err())
	s.must(os.Setenv(stall, "0"))
	s.must(<-result)
	s.equal(c.to.bytes(), c.want)
}

// notDeviceMemory registers ranges that a copy would crash on.
func notDeviceMemory(s *suite) {
	endpoint := s.open(transport.Config{Name: "near"})
	tooLong, host := *s.area(endpoint, OnGPU, random(1000)).Device, random(1000)
	tooLong.Size = 1 << 40
	for _, memory := range []transport.DeviceMemory{tooLong, {Pointer: cuda.Address(host), Size: 1000}} {
		if _, err := endpoint.Register(transport.Memory{Device: &memory}); err == nil {
			s.Errorf("%+v was registered", memory)
		}
	}
}
