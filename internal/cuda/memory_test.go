//go:build gpu

package cuda_test

import (
	"errors"
	"io"
	"os"
	"testing"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/cuda/cudatest"
	"github.com/muster/muster/transport"
)

func TestOpenGivesOneDeviceForEachGPU(t *testing.T) {
	count, err := cuda.Count()
	must(t, err)
	if d := cudatest.Open(t, count-1); d != cudatest.Open(t, count-1) || d.Ordinal() != count-1 {
		t.Errorf("opening GPU %d twice gave different devices, or GPU %d", count-1, d.Ordinal())
	}
	for _, absent := range []int{-1, count} {
		_, err = cuda.Open(absent)
		refused(t, err, errors.ErrUnsupported, "CUDA_VISIBLE_DEVICES")
	}
}

func TestAllocGivesZerosEvenWhereOthersHaveWritten(t *testing.T) {
	d := cudatest.Open(t, 0)
	for _, size := range []int64{0, 1, 1, 4097, 4097, 5 << 20, 5 << 20} {
		m, err := d.Alloc(size)
		must(t, err)
		same(t, cudatest.Read(t, m), make([]byte, size))
		cudatest.Write(t, m, noise(1, size))
		same(t, cudatest.Read(t, m), noise(1, size))
		must(t, d.Free(m))
	}
}

func TestAllocRefusesImpossibleSizes(t *testing.T) {
	d := cudatest.Open(t, 0)
	_, err := d.Alloc(-1)
	refused(t, err, transport.ErrOutOfRange, "GPU 0: allocate -1 bytes")
	_, err = d.Alloc(1 << 42)
	refused(t, err, nil, "CUDA_ERROR_OUT_OF_MEMORY (free some memory")
}

func TestFreedMemoryIsRefused(t *testing.T) {
	d := cudatest.Open(t, 0)
	m, err := d.Alloc(4 << 20)
	must(t, err)
	must(t, d.Free(m))
	for _, err := range []error{d.Check(m), d.Free(m), d.Upload(m, []byte{1}), d.Download([]byte{1}, m)} {
		refused(t, err, nil, "has been freed")
	}
}

func TestCheckAcceptsOnlyThisGPUsMemory(t *testing.T) {
	const size = 6 << 20
	d := cudatest.Open(t, 0)
	plain, neighbour, expandable := cudatest.Alloc(t, d, size), cudatest.Alloc(t, d, size), cudatest.Expandable(t, d, size)
	for _, m := range []transport.DeviceMemory{plain, neighbour, expandable} {
		must(t, d.Check(m))
		must(t, d.Check(part(m, 3, size-4)))
		must(t, d.Check(part(m, size, 0)))
		refused(t, d.Check(part(m, 1, size)), transport.ErrOutOfRange, "ends after 6291455 of 6291456 bytes")
		refused(t, d.Check(part(m, 0, -1)), transport.ErrOutOfRange, "-1 bytes")
	}
	for _, host := range [][]byte{make([]byte, size), cudatest.Pinned(t, d, size)} {
		refused(t, d.Check(transport.DeviceMemory{Pointer: cuda.Address(host), Size: size}), nil, "is not device memory")
	}
	plain.GPU = 1
	refused(t, d.Check(plain), nil, "labelled as memory of GPU 1")
}

func TestUploadAndDownloadStayWithinTheRange(t *testing.T) {
	d := cudatest.Open(t, 0)
	m := cudatest.Alloc(t, d, 8)
	refused(t, d.Upload(part(m, 0, 4), noise(1, 5)), transport.ErrOutOfRange, "5 bytes")
	refused(t, d.Download(make([]byte, 5), part(m, 0, 4)), transport.ErrOutOfRange, "5 bytes")
	must(t, d.Upload(part(m, 2, 4), []byte{1, 2, 3}))
	got := [8]byte{7: 9}
	must(t, d.Download(got[:7], m))
	same(t, got[:], []byte{0, 0, 1, 2, 3, 0, 0, 9})
}

func TestMemoryIsPinnedOnceAtATime(t *testing.T) {
	d := cudatest.Open(t, 0)
	buffer, err := transport.Alloc(1 << 20)
	must(t, err)
	defer buffer.Free()
	first, err := d.Pin(buffer.Bytes())
	must(t, err)
	first()
	second, err := d.Pin(buffer.Bytes())
	must(t, err)
	defer second()
	first() // Must not undo the second.
	_, err = d.Pin(buffer.Bytes())
	refused(t, err, nil, "pinned already")
}

func TestDMABufCoversThePagesOfARange(t *testing.T) {
	d := cudatest.Open(t, 0)
	page := int64(os.Getpagesize())
	fd, offset, err := d.DMABuf(part(cudatest.Alloc(t, d, 4<<20), page+100, 2*page))
	if errors.Is(err, errors.ErrUnsupported) && !cudatest.IsDouble(d) {
		t.Skip(err)
	}
	must(t, err)
	file := os.NewFile(uintptr(fd), "dma-buf")
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	must(t, err)
	if offset != 100 || size != 3*page {
		t.Errorf("the range is at %d of %d bytes, want 100 of %d", offset, size, 3*page)
	}
}

func TestSyncMemopsTakesOnlyDeviceMemory(t *testing.T) {
	d := cudatest.Open(t, 0)
	must(t, d.SyncMemops(part(cudatest.Alloc(t, d, 1<<20), 100, 100)))
	if err := d.SyncMemops(cudatest.Expandable(t, d, 4<<20)); err != nil {
		refused(t, err, errors.ErrUnsupported, "GPU 0")
	}
	refused(t, d.SyncMemops(transport.DeviceMemory{Pointer: cuda.Address(cudatest.Pinned(t, d, 8)), Size: 8}), nil, "is not device memory")
}

func TestTwoGPUsShareMemoryOnlyByCopies(t *testing.T) {
	if count, _ := cuda.Count(); count == 1 {
		t.Skip("this machine has one GPU")
	}
	const size = 1 << 20
	first, second := cudatest.Open(t, 0), cudatest.Open(t, 1)
	here, there, host := cudatest.Alloc(t, first, size), cudatest.Alloc(t, second, size), cudatest.Pinned(t, first, size)
	refused(t, first.Check(transport.DeviceMemory{Pointer: there.Pointer, Size: size}), nil, "is memory of GPU 1")

	cudatest.Write(t, here, noise(1, size))
	must(t, second.Copy([]cuda.Copy{{To: there.Pointer, From: here.Pointer, Size: size}}))
	must(t, second.Copy([]cuda.Copy{{To: cuda.Address(host), From: there.Pointer, Size: size}}))
	same(t, host, noise(1, size))

	_, err := cuda.Mark(transport.After{GPU: 0, Stream: cudatest.Stream(t, second).Handle()})
	refused(t, err, nil, "another GPU")
}
