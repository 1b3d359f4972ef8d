//go:build linux

package transfer

import (
	"crypto/rand"
	"flag"
	mathrand "math/rand/v2"
	"net"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/transport"
)

const mebibyte = 1 << 20

var sizeMiB = flag.Int("size", 1024, "the working set in MiB, a multiple of 512")

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// Usage is what a process has spent so far.
type Usage struct {
	CPU         time.Duration
	Allocations uint64
}

func ownUsage() Usage {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // Fails only for bad arguments.
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return Usage{time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), memory.Mallocs}
}

// A sample is the cost of moving the working set once. Its usage is both processes'.
type sample struct {
	gigabytes, seconds, cpuSeconds, allocations float64
}

func (s sample) rate() float64 { return s.gigabytes / s.seconds }

func (c *child) measure(bytes int, move func()) sample {
	var before, after Usage
	c.call("Usage", None{}, &before)
	ownBefore, start := ownUsage(), time.Now()
	move()
	elapsed, ownAfter := time.Since(start), ownUsage()
	c.call("Usage", None{}, &after)
	return sample{
		gigabytes:   float64(bytes) / 1e9,
		seconds:     elapsed.Seconds(),
		cpuSeconds:  (after.CPU - before.CPU + ownAfter.CPU - ownBefore.CPU).Seconds(),
		allocations: float64(after.Allocations - before.Allocations + ownAfter.Allocations - ownBefore.Allocations),
	}
}

// A rig is the sending side, with a receiver and a bare stream to it.
type rig struct {
	b            *testing.B
	key, backend string
	endpoint     transport.Endpoint
	memory       []byte
	receiver     *child
	stream       net.Conn // To the receiver.
	figures      map[string][]float64
}

func newRig(b *testing.B, backend string) *rig {
	if *sizeMiB <= 0 || *sizeMiB%512 != 0 {
		b.Fatalf("-size %d is not a multiple of 512", *sizeMiB)
	}
	r := &rig{b: b, backend: backend, key: rand.Text() + rand.Text(), figures: map[string][]float64{}}
	buffer, err := transport.Alloc(int64(*sizeMiB) * mebibyte)
	must(b, err)
	b.Cleanup(buffer.Free)
	r.memory = buffer.Bytes()
	r.endpoint, err = open("sender", r.key, backend)
	must(b, err)
	b.Cleanup(func() { r.endpoint.Close() })
	r.receiver = r.startChild()
	b.Cleanup(r.receiver.stop)
	r.stream = r.connect(r.receiver)
	b.Cleanup(func() { r.stream.Close() })
	return r
}

// connect opens a bare stream to a receiver, which gets untouched memory for it to land in.
func (r *rig) connect(receiver *child) net.Conn {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(r.b, err)
	defer listener.Close()
	receiver.call("Connect", listener.Addr().String(), nil)
	receiver.call("Prepare", int64(len(r.memory)), nil)
	stream, err := listener.Accept()
	must(r.b, err)
	return stream
}

// scramble gives memory new contents, in which blocks differ from each other.
func scramble(memory []byte) {
	pattern := make([]byte, mebibyte+1)
	_, _ = mathrand.NewChaCha8([32]byte([]byte(rand.Text() + rand.Text()))).Read(pattern) // It never fails.
	for part := range slices.Chunk(memory, len(pattern)) {
		copy(part, pattern)
	}
}

// walk moves len(memory) bytes, 1 MiB at a time.
func walk(memory []byte, move func([]byte) (int, error)) error {
	for part := range slices.Chunk(memory, mebibyte) {
		if _, err := move(part); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) bareStream(receiver *child, stream net.Conn) sample {
	scramble(r.memory)
	return receiver.measure(len(r.memory), func() {
		reading := receiver.client.Go("Receiver.ReadStream", None{}, nil, nil)
		must(r.b, walk(r.memory, stream.Write))
		must(r.b, (<-reading.Done).Error)
	})
}

func (r *rig) bare() sample { return r.bareStream(r.receiver, r.stream) }

// fresh starts a process, as a first load does. One that freed memory and took it
// again would get the same pages back, and under a hypervisor those fault in faster.
func (r *rig) fresh() sample {
	receiver := r.startChild()
	defer receiver.stop()
	stream := r.connect(receiver)
	defer stream.Close()
	return r.bareStream(receiver, stream)
}

// A contender is a way to move bytes without Muster.
type contender struct {
	name string
	run  func() sample
}

// compare runs Muster and its peers in turn, and reports the medians. After each
// round, more may record further figures from Muster's sample and the first peer's.
func (r *rig) compare(run func() sample, peers []contender, more func(muster, first sample)) {
	all := append([]contender{{run: run}}, peers...)
	round := func(first int) {
		samples := make([]sample, len(all))
		for i := range all {
			samples[(first+i)%len(all)] = all[(first+i)%len(all)].run()
		}
		muster, peer := samples[0], samples[1]
		r.record("GB/s", muster.rate())
		r.record(peers[0].name+"-GB/s", peer.rate())
		r.record("cpu/"+peers[0].name+"-cpu", muster.cpuSeconds/muster.gigabytes/(peer.cpuSeconds/peer.gigabytes))
		for i, other := range peers {
			r.record("x-"+other.name, muster.rate()/samples[1+i].rate())
		}
		more(muster, peer)
	}
	round(0)
	clear(r.figures)
	for first := 0; r.b.Loop(); first++ {
		round(first)
	}
	r.b.ReportMetric(0, "ns/op") // A round's time means nothing.
	for unit, values := range r.figures {
		slices.Sort(values)
		r.b.ReportMetric((values[(len(values)-1)/2]+values[len(values)/2])/2, unit)
	}
}

func (r *rig) record(unit string, value float64) { r.figures[unit] = append(r.figures[unit], value) }
