package cudatest

import (
	"strings"
	"testing"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/cuda/internal/driver"
	"github.com/muster/muster/transport"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Open returns a GPU. The machine may have only one, so pass 0 unless [cuda.Count] says more.
func Open(t testing.TB, ordinal int) *cuda.Device {
	t.Helper()
	d, err := cuda.Open(ordinal)
	must(t, err)
	return d
}

// IsDouble reports whether the GPU is a test double's, and so no GPU at all.
func IsDouble(d *cuda.Device) bool { return strings.Contains(d.Name(), "test double") }

// rig reaches a GPU's context as a framework in the same process would.
func rig(t testing.TB, ordinal int) driver.Context {
	t.Helper()
	Open(t, ordinal)
	c, err := driver.Open(ordinal)
	must(t, err)
	return c
}

// Alloc returns zeroed device memory.
func Alloc(t testing.TB, d *cuda.Device, size int64) transport.DeviceMemory {
	t.Helper()
	m, err := d.Alloc(size)
	must(t, err)
	t.Cleanup(func() { must(t, d.Free(m)) })
	return m
}

// Expandable returns zeroed device memory like that of PyTorch's expandable
// segments. It has no IPC handle, and is a new mapping every 2 MiB or so.
func Expandable(t testing.TB, d *cuda.Device, size int64) transport.DeviceMemory {
	t.Helper()
	c := rig(t, d.Ordinal())
	granule, err := c.Granule()
	must(t, err)
	reserved := (size/granule + 2) * granule // Unmapped addresses follow, as in a segment that can grow.
	base, err := c.Reserve(reserved)
	must(t, err)
	t.Cleanup(func() { must(t, c.Unreserve(base, reserved)) })
	for at := base; at < base+uintptr(size); at += uintptr(granule) {
		must(t, c.Map(at, granule))
		t.Cleanup(func() { must(t, c.Unmap(at, granule)) })
	}
	m := transport.DeviceMemory{GPU: d.Ordinal(), Pointer: base, Size: size}
	must(t, d.Upload(m, make([]byte, size)))
	return m
}

// Pinned returns zeroed host memory that is pinned.
func Pinned(t testing.TB, d *cuda.Device, size int64) []byte {
	t.Helper()
	buffer, err := transport.Alloc(size)
	must(t, err)
	t.Cleanup(buffer.Free)
	unpin, err := d.Pin(buffer.Bytes())
	must(t, err)
	t.Cleanup(unpin)
	return buffer.Bytes()
}

// Write copies data to the start of device memory.
func Write(t testing.TB, m transport.DeviceMemory, data []byte) {
	t.Helper()
	must(t, Open(t, m.GPU).Upload(m, data))
}

// Read returns what device memory holds now. It waits for no stream.
func Read(t testing.TB, m transport.DeviceMemory) []byte {
	t.Helper()
	data := make([]byte, m.Size)
	must(t, Open(t, m.GPU).Download(data, m))
	return data
}
