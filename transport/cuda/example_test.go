//go:build gpu

package cuda_test

import (
	"context"
	"fmt"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/cuda"
)

func Example() {
	memory, err := cuda.Alloc(0, 1<<20)
	if err != nil {
		panic(err)
	}
	defer func() { _ = cuda.Free(memory) }()
	if err := cuda.Upload(memory, []byte("keys and values")); err != nil {
		panic(err)
	}

	// Wait for whatever a framework has queued on the default stream so far.
	if err := cuda.Await(context.Background(), transport.After{GPU: 0, Stream: cuda.LegacyStream}); err != nil {
		panic(err)
	}

	text := make([]byte, 15)
	if err := cuda.Download(text, memory); err != nil {
		panic(err)
	}
	fmt.Println(string(text))
	// Output: keys and values
}
