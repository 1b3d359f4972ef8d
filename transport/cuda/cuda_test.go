//go:build gpu

package cuda_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/cuda"
)

func TestMemoryIsFoundOnItsOwnGPU(t *testing.T) {
	count, err := cuda.Count()
	if err != nil {
		t.Fatal(err)
	}
	memory, err := cuda.Alloc(count-1, 4)
	if err != nil || memory.GPU != count-1 {
		t.Fatalf("got %+v, %v", memory, err)
	}
	got := make([]byte, 4)
	if err := errors.Join(cuda.Upload(memory, []byte{1, 2}), cuda.Download(got, memory)); err != nil || !bytes.Equal(got, []byte{1, 2, 0, 0}) {
		t.Errorf("got %v, %v", got, err)
	}
	if err := cuda.Upload(memory, make([]byte, 5)); !errors.Is(err, transport.ErrOutOfRange) {
		t.Errorf("5 bytes into 4: got %v", err)
	}
	if err := cuda.Free(memory); err != nil {
		t.Error(err)
	}
	if _, err := cuda.Alloc(count, 4); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("on a GPU that is not there: got %v", err)
	}
}
