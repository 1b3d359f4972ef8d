package cudatest_test

import (
	"bytes"
	"testing"

	"github.com/muster/muster/transport/cuda/cudatest"
)

// t stands for the argument of a test, on a machine with a GPU or a double of one.
var t *testing.T

func Example() {
	memory := cudatest.Alloc(t, cudatest.Open(t, 0), 4)
	cudatest.Write(t, memory, []byte{1, 2})
	if got := cudatest.Read(t, memory); !bytes.Equal(got, []byte{1, 2, 0, 0}) {
		t.Errorf("the GPU holds %v", got)
	}
}
