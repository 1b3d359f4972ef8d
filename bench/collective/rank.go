package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/auto"
	"github.com/muster/muster/transport/collective"
)

// serve is one of Muster's ranks. gloo.py does the same.
func serve(backend, rankText, port string) error {
	rank, err := strconv.Atoi(rankText)
	if err != nil {
		return err
	}
	ctx := context.Background()
	group, err := collective.Join(ctx, collective.Config{
		Master: "127.0.0.1:" + port, HostStore: rank == 0, Rank: rank, Size: ranks,
		Key: []byte("a benchmark in its own namespace"), Options: auto.Options{Backends: []string{backend}},
	})
	if err != nil {
		return err
	}
	defer group.Close()
	var memory []byte
	for {
		var bytes, calls, salt int
		if _, err := fmt.Scanln(&bytes, &calls, &salt); err != nil {
			return err
		}
		if len(memory) != bytes {
			memory = make([]byte, bytes)
		}
		if err := sample(ctx, group, memory, calls, salt); err != nil {
			return err
		}
	}
}

func sample(ctx context.Context, group transport.Group, memory []byte, calls, salt int) error {
	values := unsafe.Slice((*float32)(unsafe.Pointer(&memory[0])), len(memory)/4)
	for i := range values {
		values[i] = float32(i%251 + salt + group.Rank())
	}
	err := group.Barrier(ctx)
	start := now()
	for range calls {
		err = cmp.Or(err, group.AllReduce(ctx, transport.Sum, transport.Tensor{Memory: transport.Memory{Host: memory}, DType: transport.F32}))
	}
	finish := now()
	if err := cmp.Or(err, group.Barrier(ctx)); err != nil { // No rank's checking may slow another's calls.
		return err
	}
	growth := float32(math.Pow(ranks, float64(calls-1)))
	for i, got := range values {
		if want := float32(ranks*(i%251+salt)+ranks*(ranks-1)/2) * growth; got != want {
			return fmt.Errorf("element %d is %v; want %v", i, got, want)
		}
	}
	_, err = fmt.Println(start, finish)
	return err
}

func now() int64 {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t) // That clock always exists.
	return t.Nano()
}
