package transport_test

import (
	"errors"
	"math"
	"slices"
	"testing"
	"unsafe"

	"go.uber.org/goleak"

	"github.com/muster/muster/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAllocIsZeroedAndAlignedForHugePages(t *testing.T) {
	const size = 3<<20 + 1
	buffer, err := transport.Alloc(size)
	if err != nil {
		t.Fatal(err)
	}
	memory := buffer.Bytes()
	if address := uintptr(unsafe.Pointer(&memory[0])); address%(2<<20) != 0 || !slices.Equal(memory, make([]byte, size)) {
		t.Errorf("got %d bytes at %#x; want %d zeros on a huge page", len(memory), address, size)
	}
	buffer.Discard()
	memory[size-1] = 1 // The address is still valid.
	buffer.Free()
	buffer.Free()
	if buffer.Bytes() != nil {
		t.Error("a freed buffer has bytes")
	}
}

func TestAllocRefusesImpossibleSizes(t *testing.T) {
	for _, size := range []int64{-1, math.MaxInt64} {
		if _, err := transport.Alloc(size); !errors.Is(err, transport.ErrOutOfRange) {
			t.Errorf("Alloc(%d): %v", size, err)
		}
	}
	if _, err := transport.Alloc(1 << 60); err == nil {
		t.Error("allocated an exbibyte")
	}
}
