package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/cuda"
)

// A rate is that of all rounds but the first, which sets things up.
const rounds = 4

var errWrongBytes = errors.New("the wrong bytes arrived")

// payload is how many bytes one round moves. The doubles' rates mean nothing, so they get few.
func payload(doubles bool) int64 {
	if doubles {
		return 16 << 20
	}
	return 256 << 20
}

func noise(seed int, size int64) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(data) // It never fails.
	return data
}

// measure returns the rate of a transfer of size bytes, in GB/s.
func measure(ctx context.Context, size int64, transfer func(round int) error) (float64, error) {
	var start time.Time
	for round := range rounds {
		if round == 1 {
			start = time.Now()
		}
		if err := errors.Join(context.Cause(ctx), transfer(round)); err != nil {
			return 0, err
		}
	}
	return transport.Result{Bytes: (rounds - 1) * size, Duration: time.Since(start)}.GBps(), nil
}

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
	want := noise(0, size)
	copy(host, want)
	to, err := measure(ctx, size, func(int) error { return m.gpu.Copy(up) })
	if err != nil {
		return "", err
	}
	clear(host)
	from, err := measure(ctx, size, func(int) error { return m.gpu.Copy(down) })
	if err == nil && !bytes.Equal(host, want) {
		err = errWrongBytes
	}
	return fmt.Sprintf("%.2f GB/s to the GPU, %.2f GB/s from it", to, from), err
}
