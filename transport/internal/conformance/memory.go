package conformance

import (
	"math/rand/v2"
	"slices"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/cuda/cudatest"
	"github.com/muster/muster/transport"
)

// A Memory is a kind of memory for the suite to move.
type Memory int

// The kinds of memory.
const (
	Plain      Memory = iota // On the Go heap.
	Allocated                // From Endpoint.Alloc.
	OnGPU                    // On GPU 0.
	Expandable               // On GPU 0, and with no IPC handle.
)

// An area is memory of any kind that a test can set and look at.
type area struct {
	transport.Memory
	suite *suite
	gpu   *cuda.Device
}

// area returns memory that holds contents. It is freed after the endpoint is closed.
func (s *suite) area(endpoint transport.Endpoint, kind Memory, contents []byte) area {
	a := area{suite: s}
	switch size := int64(len(contents)); kind {
	case Plain:
		a.Host = make([]byte, size)
	case Allocated:
		buffer, err := endpoint.Alloc(size)
		s.must(err)
		a.Host, s.frees = buffer.Bytes(), append(s.frees, buffer.Free)
	case OnGPU, Expandable:
		alloc := cudatest.Alloc
		if kind == Expandable {
			alloc = cudatest.Expandable
		}
		a.gpu = cudatest.Open(s, 0)
		memory := alloc(lasting{s}, a.gpu, size)
		a.Device = &memory
	}
	a.set(contents)
	return a
}

// lasting is a test whose clean-ups run after those that close its endpoints.
type lasting struct{ *suite }

func (l lasting) Cleanup(free func()) { l.frees = append(l.frees, free) }

func (a area) set(contents []byte) {
	if a.gpu == nil {
		copy(a.Host, contents)
		return
	}
	a.suite.must(a.gpu.Upload(*a.Device, contents))
}

func (a area) clear() { a.set(make([]byte, a.Size())) }

// bytes returns a copy of the contents.
func (a area) bytes() []byte {
	if a.gpu == nil {
		return slices.Clone(a.Host)
	}
	contents := make([]byte, a.Size())
	a.suite.must(a.gpu.Download(contents, *a.Device))
	return contents
}

func (a area) slice(offset, size int64) area {
	a.Memory = a.Slice(offset, size)
	return a
}

// random has no zeros. It repeats a pattern whose length is a prime, which is quick under the race detector.
func random(size int) []byte {
	memory := make([]byte, size)
	filled := min(size, 65521)
	for i := range filled {
		memory[i] = byte(1 + rand.N(255))
	}
	for filled < size {
		filled += copy(memory[filled:], memory[:filled])
	}
	return memory
}
