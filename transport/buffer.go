package transport

import (
	"fmt"
	"math"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/transport/internal/memfile"
)

const hugePage = 2 << 20

// A Buffer is host memory outside the Go heap: the collector neither counts it
// nor frees it, and devices and NICs may keep its address. Its methods must not
// be called concurrently with Free.
type Buffer struct {
	mapping []byte
	file    *memfile.File // In place of a mapping, for shared memory.
	bytes   []byte
}

// Alloc returns size bytes of zeros, on huge pages where the system has them.
// Pages take up memory only once they are touched.
func Alloc(size int64) (*Buffer, error) {
	if size < 0 || size > math.MaxInt-hugePage {
		return nil, fmt.Errorf("allocate %d bytes of host memory: %w", size, ErrOutOfRange)
	}
	if size == 0 {
		return &Buffer{}, nil
	}
	// Only aligned ranges get huge pages. The slack is never touched, so it is free.
	mapping, err := unix.Mmap(-1, 0, int(size)+hugePage, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("allocate %d bytes of host memory: %w", size, err)
	}
	start := int64(-uintptr(unsafe.Pointer(&mapping[0])) % hugePage)
	b := &Buffer{mapping: mapping, bytes: mapping[start : start+size : start+size]}
	adviseHugePages(b.bytes)
	return b, nil
}

// AllocShared is Alloc for memory that peers over shm can map, and so read with
// one plain copy. It may take up all of its size at once. [Endpoint.Alloc] picks
// between the two.
func AllocShared(size int64) (*Buffer, error) {
	// The system never refuses a memory file for its size, but it does refuse private memory.
	b, err := Alloc(size)
	if err != nil || size == 0 {
		return b, err
	}
	b.Free()
	if b.file, err = memfile.Create(size); err != nil {
		return nil, fmt.Errorf("allocate %d bytes of shared memory: %w", size, err)
	}
	b.bytes = b.file.Bytes
	return b, nil
}

// Bytes returns the memory, which is valid until Free.
func (b *Buffer) Bytes() []byte { return b.bytes }

// Discard gives the pages back to the system but keeps their addresses valid,
// for when another goroutine may still hold a slice. The contents are lost.
func (b *Buffer) Discard() {
	if b.mapping != nil {
		_ = unix.Madvise(b.mapping, unix.MADV_DONTNEED) // Locked pages stay, until Free.
	}
	if b.file != nil {
		b.file.Discard()
	}
}

// Free unmaps the memory: touching it afterwards crashes the process.
// Deregister it first. Free may be called again.
func (b *Buffer) Free() {
	if b.mapping != nil {
		_ = unix.Munmap(b.mapping) // Fails only for a range that is not a mapping.
	}
	if b.file != nil {
		b.file.Close()
	}
	*b = Buffer{}
}
