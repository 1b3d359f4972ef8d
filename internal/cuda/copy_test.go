//go:build gpu

package cuda_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/cuda/cudatest"
	"github.com/muster/muster/transport"
)

// A space is memory of one kind, which a test can fill and read.
type space struct {
	start uintptr
	write func([]byte)
	read  func() []byte
}

func newSpace(t *testing.T, d *cuda.Device, kind string, size int64) space {
	if kind == "host" {
		host := cudatest.Pinned(t, d, size)
		return space{cuda.Address(host), func(data []byte) { copy(host, data) }, func() []byte { return host }}
	}
	alloc := cudatest.Alloc
	if kind == "expandable" {
		alloc = cudatest.Expandable
	}
	m := alloc(t, d, size)
	return space{m.Pointer, func(data []byte) { cudatest.Write(t, m, data) }, func() []byte { return cudatest.Read(t, m) }}
}

// randomRuns returns copies between offsets: runs that go forwards or backwards,
// with gaps or none, and now and then read one place again and again.
func randomRuns(r *rand.Rand, size int) (copies []cuda.Copy) {
	pick := func(among ...int) int { return among[r.IntN(len(among))] }
	for to := 0; ; {
		width, rows := pick(0, 1, 100, 512, 4096, 32768), pick(1, 2, 3, 17)
		toPitch, fromPitch := width+pick(0, 0, 7, 512), pick(width, width, width+3, width+1024, width/2, 0, -width)
		if to+rows*toPitch > size {
			return copies
		}
		from := r.IntN(size-(rows+1)*max(fromPitch, width, -fromPitch)) + rows*max(0, -fromPitch)
		for row := range rows {
			copies = append(copies, cuda.Copy{To: uintptr(to), From: uintptr(from + row*fromPitch), Size: int64(width)})
			to += toPitch
		}
	}
}

func TestCopyAgreesWithAPlainLoop(t *testing.T) {
	const size = 5 << 20
	d := cudatest.Open(t, 0)
	for i, kinds := range [][2]string{{"host", "plain"}, {"plain", "host"}, {"plain", "plain"}, {"host", "expandable"}, {"expandable", "host"}, {"expandable", "plain"}} {
		t.Run(kinds[0]+" to "+kinds[1], func(t *testing.T) {
			from, to := newSpace(t, d, kinds[0], size), newSpace(t, d, kinds[1], size)
			source, want := noise(1, size), noise(2, size)
			from.write(source)
			to.write(want)
			copies := randomRuns(rand.New(rand.NewPCG(1, uint64(i))), size)
			for i, c := range copies {
				copy(want[c.To:], source[c.From:][:c.Size])
				copies[i].To, copies[i].From = to.start+c.To, from.start+c.From
			}
			must(t, d.Copy(copies))
			same(t, to.read(), want)
		})
	}
}

// Equal tensors, one for each layer, tend to lie at a constant stride, or to touch.
func TestCopyTakesARunAcrossAllocations(t *testing.T) {
	const size, layers = 2 << 20, 6
	d := cudatest.Open(t, 0)
	for _, width := range []int64{4096, size} {
		host := cudatest.Pinned(t, d, layers*width)
		copy(host, noise(1, layers*width))
		var copies []cuda.Copy
		for layer := range int64(layers) {
			copies = append(copies, cuda.Copy{To: cudatest.Alloc(t, d, size).Pointer, From: cuda.Address(host[layer*width:]), Size: width})
		}
		must(t, d.Copy(copies))
		for layer, c := range copies {
			same(t, cudatest.Read(t, transport.DeviceMemory{Pointer: c.To, Size: width}), host[int64(layer)*width:][:width])
		}
	}
}

func TestNothingLandsAfterAFailedCopy(t *testing.T) {
	const size = 8 << 20
	d := cudatest.Open(t, 0)
	m, host, want := cudatest.Alloc(t, d, size), cudatest.Pinned(t, d, 2*size), noise(1, size)
	cudatest.Write(t, m, want)
	good := cuda.Copy{To: cuda.Address(host), From: m.Pointer, Size: size}

	refused(t, d.Copy([]cuda.Copy{good, {Size: -1}}), transport.ErrOutOfRange, "copy 1 of the list")
	same(t, host[:size], make([]byte, size))

	overrun := cuda.Copy{To: cuda.Address(host[size:]), From: m.Pointer + 1, Size: size}
	refused(t, d.Copy([]cuda.Copy{good, overrun}), nil, "CUDA_ERROR_INVALID_VALUE")
	same(t, host[size-64:size], want[size-64:])
	must(t, d.Copy([]cuda.Copy{good}))
}

func TestCopyAllocatesNothing(t *testing.T) {
	d := cudatest.Open(t, 0)
	m, host := cudatest.Alloc(t, d, 4096), cudatest.Pinned(t, d, 4096)
	copies := []cuda.Copy{{To: m.Pointer, From: cuda.Address(host), Size: 10}, {To: m.Pointer + 100, From: cuda.Address(host), Size: 20}}
	if n := testing.AllocsPerRun(20, func() { must(t, d.Copy(copies)) }); n != 0 {
		t.Errorf("Copy allocates %v times", n)
	}
}

func TestManyGoroutinesCopyAtOnce(t *testing.T) {
	const size, workers = 64 << 10, 100
	d := cudatest.Open(t, 0)
	whole := cudatest.Alloc(t, d, workers*size)
	var group errgroup.Group
	for i := range int64(workers) {
		group.Go(func() error {
			m, want, got := part(whole, i*size, size), noise(byte(i), size), make([]byte, size)
			if err := d.Upload(m, want); err != nil {
				return err
			}
			if err := d.Download(got, m); err != nil || bytes.Equal(got, want) {
				return err
			}
			return fmt.Errorf("goroutine %d read back other bytes than it wrote", i)
		})
	}
	must(t, group.Wait())
}
