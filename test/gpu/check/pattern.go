package main

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
)

var errWrongBytes = errors.New("the wrong bytes arrived")

// payload is how many bytes one sample moves. The doubles' rates mean nothing, so they get few.
func payload(doubles bool) int64 {
	if doubles {
		return 16 << 20
	}
	return 256 << 20
}

// A pattern is a run of 64-bit words that count up from its value. torch_broadcast.py makes the same.
type pattern uint64

// patternOf has no word in common with that of another round, or with fresh memory.
func patternOf(round int) pattern { return pattern(round+1) << 32 }

// from returns what follows the first so many bytes.
func (p pattern) from(offset int64) pattern { return p + pattern(offset/8) }

func (p pattern) fill(data []byte) {
	for i := range len(data) / 8 {
		binary.NativeEndian.PutUint64(data[8*i:], uint64(p)+uint64(i))
	}
}

func (p pattern) verify(data []byte) error {
	for i := range len(data) / 8 {
		if got, want := binary.NativeEndian.Uint64(data[8*i:]), uint64(p)+uint64(i); got != want {
			return fmt.Errorf("%w: at byte %d, %#x in place of %#x", errWrongBytes, 8*i, got, want)
		}
	}
	return nil
}

// A bench puts patterns into memory of either kind, and reads it back. It is for one goroutine.
type bench struct {
	gpu     *cuda.Device
	scratch []byte
}

func (b *bench) room(size int64) []byte {
	if int64(len(b.scratch)) < size {
		b.scratch = make([]byte, size)
	}
	return b.scratch[:size]
}

func (b *bench) write(to transport.Memory, p pattern) error {
	if to.Device == nil {
		p.fill(to.Host)
		return nil
	}
	data := b.room(to.Size())
	p.fill(data)
	return b.gpu.Upload(*to.Device, data)
}

// read returns bytes that are valid until the next call.
func (b *bench) read(from transport.Memory) ([]byte, error) {
	if from.Device == nil {
		return from.Host, nil
	}
	data := b.room(from.Size())
	return data, b.gpu.Download(data, *from.Device)
}

func (b *bench) verify(memory transport.Memory, p pattern) error {
	data, err := b.read(memory)
	if err != nil {
		return err
	}
	return p.verify(data)
}
