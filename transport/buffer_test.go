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
	t.Run("Private", func(t *testing.T) { testAlloc(t, transport.Alloc) })
	t.Run("Shared", func(t *testing.T) { testAlloc(t, transport.AllocShared) })
}

func testAlloc(t *testing.T, alloc func(int64) (*transport.Buffer, error)) {
	const size = 3<<20 + 1
	buffer, err := alloc(size)
	if err != nil {
		t.Fatal(err)
	}
	memory := buffer.Bytes()
	if address := uintptr(unsafe.Pointer(&memory[0])); address%(2<<20) != 0 || !slices.Equal(memory, make([]byte, size)) {
		t.Errorf("got %d bytes at %#x; want %d zeros on a huge page", len(memory), address, size)
	}
	memory[0] = 1
	if buffer.Discard(); memory[0] != 0 {
		t.Error("a discarded page was kept")
	}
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
	if _, err := transport.AllocShared(1 << 60); err == nil {
		t.Error("allocated a shared exbibyte")
	}
}
