//go:build verbs && gpu && softroce

package rdmabackend

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/cuda/cudatest"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/conformance"
	"github.com/muster/muster/transport/internal/core"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

// shadow is how far behind a device address the double of libcuda keeps its bytes.
const shadow = 1 << 40

// A gpuDirect is a double of the kernel's part in GPUDirect RDMA, which Soft-RoCE
// lacks. It checks a request as the kernel would, and then registers the host
// pages behind the CUDA double's memory under their device addresses. So real
// requests with real keys move the bytes, but nothing here touches a PCIe bus.
type gpuDirect struct {
	*verbs.Device
	dmaBuf, peerMemory bool

	mu sync.Mutex
	// granted has the way and the access of each registration of GPU memory.
	granted []string
}

func (g *gpuDirect) grant(way string, works bool, length int64, iova uint64, access verbs.Access) (*verbs.MR, error) {
	if !works {
		return nil, syscall.EOPNOTSUPP
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.granted = append(g.granted, fmt.Sprintf("%s, relaxed %t", way, access&verbs.RelaxedOrdering != 0))
	return g.Device.Register(uintptr(iova+shadow), length, iova, access)
}

func (g *gpuDirect) Register(address uintptr, length int64, iova uint64, access verbs.Access) (*verbs.MR, error) {
	if mr, err := g.Device.Register(address, length, iova, access); !unpinnable(err) {
		return mr, err
	}
	return g.grant("peer memory", g.peerMemory && uint64(address) == iova, length, iova, access)
}

func (g *gpuDirect) RegisterDMABuf(fd int, offset, length int64, iova uint64, access verbs.Access) (*verbs.MR, error) {
	var file unix.Stat_t
	if page := int64(unix.Getpagesize()); unix.Fstat(fd, &file) != nil || offset+length > file.Size || offset%page != int64(iova)%page {
		return nil, syscall.EINVAL
	}
	return g.grant("dma-buf", g.dmaBuf, length, iova, access)
}

func (g *gpuDirect) install(b *backend) core.Backend {
	g.Device, b.nics[0].pinner = b.nics[0].Device, g
	return b
}

func TestConformanceOnDoubleOfGPUDirect(t *testing.T) {
	inGuest(t)
	conform(t, twoNICs(t), conformance.OnGPU, func(config transport.Config, options Options) (transport.Endpoint, error) {
		options.Flush = true
		b, err := newBackend(options, false, nil)
		if err != nil {
			return nil, err
		}
		return core.Open(config, core.Choice{Backends: []core.Backend{(&gpuDirect{dmaBuf: true}).install(b)}})
	})
}

// movesOnGPU reads between two ranges of GPU memory that do not start on a page.
func (p *pair) movesOnGPU() {
	p.Helper()
	gpu, contents := cudatest.Open(p, 0), random(300<<10)
	from, to := cudatest.Alloc(p, gpu, int64(len(contents))), cudatest.Alloc(p, gpu, int64(len(contents)))
	cudatest.Write(p, from, contents)
	remote, err := p.far.Register(transport.Memory{Device: &from})
	must(p, err)
	defer p.far.Deregister(remote)
	local, err := p.near.Register(transport.Memory{Device: &to})
	must(p, err)
	defer p.near.Deregister(local)
	must(p, p.read(transport.Piece{Local: local, Remote: remote, Length: to.Size}))
	p.equal(cudatest.Read(p, to), contents)
}

func TestGPUMemoryIsStagedWhereNoNICReachesIt(t *testing.T) {
	inGuest(t)
	near, far := apart(t)
	near.alter = (&gpuDirect{dmaBuf: true}).install
	source := spyOn(&far) // Soft-RoCE itself refuses both ways there.
	p := link(t, near, far)
	p.movesOnGPU()
	p.movesOnGPU()
	p.wantNote("stages", "at the peer", "ibv_reg_dmabuf_mr", "ibv_reg_mr", "nvidia-peermem")
	if notes := p.link.Notes(); len(notes) != 1 || source.writes.Load() == 0 {
		t.Errorf("%d writes, and the notes %q", source.writes.Load(), notes)
	}
}

func TestGPUMemoryIsStagedOnRequest(t *testing.T) {
	inGuest(t)
	near, far := apart(t)
	kernel := &gpuDirect{dmaBuf: true, peerMemory: true}
	near.StageGPU, near.alter, far.alter = true, kernel.install, (&gpuDirect{dmaBuf: true}).install
	p := link(t, near, far)
	p.movesOnGPU()
	p.wantNote("stages", "StageGPU")
	if len(kernel.granted) > 0 {
		t.Errorf("registered through %q", kernel.granted)
	}
}

// packets returns one of Soft-RoCE's own counters, sent_pkts or rcvd_pkts.
func (c card) packets(counter string) int {
	dir := "/sys/class/infiniband/" + c.name + "/ports/1/hw_counters/"
	must(c, os.WriteFile(dir+"lifespan", []byte("0"), 0)) // Or the kernel shows an old value.
	return c.counter(dir + counter)
}

func TestGPUMemoryIsRegisteredAndFlushedAsTheGPUNeeds(t *testing.T) {
	a, b := plug(t, 9000, subnet4), plug(t, 9000, subnet4)
	for name, c := range map[string]struct {
		options            Options
		dmaBuf, peerMemory bool
		granted            string
		flushes            int
	}{
		"dma-buf comes first":  {Options{}, true, true, "dma-buf, relaxed true", 0},
		"then peer memory":     {Options{}, false, true, "peer memory, relaxed true", 0},
		"strict ordering":      {Options{StrictOrdering: true}, true, false, "dma-buf, relaxed false", 0},
		"Ampere is flushed":    {Options{ComputeCapability: "8.0"}, true, false, "dma-buf, relaxed false", 1},
		"Hopper can be forced": {Options{ComputeCapability: "9.0", Flush: true}, false, true, "peer memory, relaxed false", 1},
	} {
		t.Run(name, func(t *testing.T) {
			kernel := &gpuDirect{dmaBuf: c.dmaBuf, peerMemory: c.peerMemory}
			near, far := end{Options: c.options, alter: kernel.install}, on(b.name)
			near.NICs, near.AckTimeout, far.alter = []string{a.name}, 22, (&gpuDirect{dmaBuf: true}).install
			p := link(t, near, far)
			before := a.packets("sent_pkts") - b.packets("rcvd_pkts")
			p.movesOnGPU()
			if got := strings.Join(kernel.granted, "; "); got != c.granted || len(p.link.Notes()) > 0 {
				t.Errorf("registered through %q, with the notes %q", got, p.link.Notes())
			}
			// A flush is a request and an answer that the reader's device sends to itself.
			if looped := a.packets("sent_pkts") - b.packets("rcvd_pkts") - before; looped != 2*c.flushes {
				t.Errorf("%d packets stayed within %s; want %d flushes", looped, a.name, c.flushes)
			}
		})
	}
}
