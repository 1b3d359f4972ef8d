//go:build gpu

package cuda_test

import (
	"context"
	"fmt"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/cuda"
)

func Example() {
	gpu, err := cuda.Open(0)
	if err != nil {
		panic(err)
	}
	memory, err := gpu.Alloc(1 << 20)
	if err != nil {
		panic(err)
	}
	defer func() { _ = gpu.Free(memory) }()
	if err := gpu.Upload(memory, []byte("keys and values")); err != nil {
		panic(err)
	}

	// Wait for whatever a framework has queued on the default stream so far.
	queued, err := cuda.Mark(transport.After{Ordinal: 0, Stream: cuda.LegacyStream})
	if err != nil {
		panic(err)
	}
	defer queued.Close()
	if err := queued.Wait(context.Background()); err != nil {
		panic(err)
	}

	text := make([]byte, 15)
	if err := gpu.Download(text, memory); err != nil {
		panic(err)
	}
	fmt.Println(string(text))
	// Output: keys and values
}
