package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
)

func (m *machine) copyRates(ctx context.Context) {
	for _, c := range []struct {
		name  string
		piece int64
	}{{"in one piece", payload(m.doubles)}, {"scattered 32 KiB", 32 << 10}, {"scattered 4 KiB", 4 << 10}} {
		m.run(ctx, "pinned host memory, "+c.name, func(ctx context.Context) (string, error) { return m.copyRate(ctx, c.piece) })
	}
}

// copyRate scatters host memory over the GPU's, and gathers it back.
func (m *machine) copyRate(ctx context.Context, piece int64) (_ string, err error) {
	size := payload(m.doubles)
	buffer, err := transport.Alloc(size)
	if err != nil {
		return "", err
	}
	defer buffer.Free()
	host := buffer.Bytes()
	unpin, err := m.gpu.Pin(host)
	if err != nil {
		return "", err
	}
	defer unpin()
	device, err := m.gpu.Alloc(size)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, m.gpu.Free(device)) }()

	var up, down []cuda.Copy
	for i, place := range rand.Perm(int(size / piece)) {
		onHost, onDevice := cuda.Address(host[int64(i)*piece:]), device.Pointer+uintptr(int64(place)*piece)
		up = append(up, cuda.Copy{To: onDevice, From: onHost, Size: piece})
		down = append(down, cuda.Copy{To: onHost, From: onDevice, Size: piece})
	}
	var from series
	to, err := alternate(ctx, func(_ context.Context, round int) (float64, error) {
		patternOf(round).fill(host)
		there, err := clock(size, func() error { return m.gpu.Copy(up) })
		if err != nil {
			return 0, err
		}
		clear(host)
		back, err := clock(size, func() error { return m.gpu.Copy(down) })
		if err != nil {
			return 0, err
		}
		if round > 0 {
			from = append(from, back)
		}
		return there, patternOf(round).verify(host)
	})
	if err != nil {
		return "", err
	}
	return m.label(fmt.Sprintf("%s to the GPU, %s from it", to[0].format(" GB/s"), from.format(" GB/s"))), nil
}
