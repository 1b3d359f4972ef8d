package examiner

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/machine/exam"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/auto"
)

const (
	service = "probe"
	// word is the smallest read, and the unit of the pattern.
	word = 8
	// Reads grow from firstSize until one takes longEnough, so that a slow link costs little more time than a fast one.
	firstSize  = 64 << 10
	longEnough = 50 * time.Millisecond
	pings      = 21
	rounds     = 3
)

// A bench is an endpoint with memory for peers to read, and as much for its own reads to land in.
type bench struct {
	endpoint transport.Endpoint
	offer    exam.Offer
	landing  memory
}

// A memory is registered. On a GPU, host is a copy.
type memory struct {
	region transport.Region
	host   []byte
	gpu    *cuda.Device
	device transport.DeviceMemory
}

func (e *examiner) openBench(request exam.Request) (*bench, error) {
	size := request.Size / word * word
	if size < word {
		return nil, fmt.Errorf("%d bytes are too few to measure with", request.Size)
	}
	listener, address, err := e.listen(e.Data)
	if err != nil {
		return nil, err
	}
	var options auto.Options
	if options.RDMA.GPU = request.GPU; request.Backend != "" {
		options.Backends = []string{request.Backend}
	}
	b := &bench{}
	config := transport.Config{Listener: listener, Advertise: address, Name: "node " + e.Node, Key: request.Key, Silence: e.Timeout}
	if b.endpoint, err = auto.Open(config, options); err != nil {
		return nil, err
	}
	source, err := b.allocate(size, request.GPU)
	if err != nil {
		return nil, err
	}
	if b.landing, err = b.allocate(size, request.GPU); err != nil {
		return nil, err
	}
	own := b.endpoint.Address()
	b.offer = exam.Offer{Name: own.Name, HostPort: own.HostPort, Generation: own.Generation, Region: uint64(source.region), Seed: rand.Uint64(), HasNIC: len(nics()) > 0}
	fill(source.host, b.offer.Seed)
	if err := source.store(size); err != nil {
		return nil, err
	}
	_, err = b.endpoint.Serve(service, func(link transport.Link) { <-link.Done() })
	return b, err
}

func (b *bench) allocate(size int64, ordinal *int) (m memory, err error) {
	buffer, err := b.endpoint.Alloc(size)
	if err != nil {
		return m, err
	}
	m.host = buffer.Bytes()
	registered := transport.Memory{Host: m.host}
	if ordinal != nil {
		if m.gpu, err = cuda.Open(*ordinal); err != nil {
			return m, err
		}
		if m.device, err = m.gpu.Alloc(size); err != nil {
			return m, err
		}
		registered = transport.Memory{Device: &m.device}
	}
	m.region, err = b.endpoint.Register(registered)
	return m, err
}

// store and load copy the start of the memory to its GPU and back, if it has one.
func (m memory) store(size int64) error {
	if m.device.Size = size; m.gpu == nil {
		return nil
	}
	return m.gpu.Upload(m.device, m.host[:size])
}

func (m memory) load(size int64) error {
	if m.device.Size = size; m.gpu == nil {
		return nil
	}
	return m.gpu.Download(m.host[:size], m.device)
}

// measure has no deadline, since whoever asked ends the process when they tire.
func (b *bench) measure(source exam.Offer) (*exam.Measurement, error) {
	link, err := b.endpoint.Dial(context.Background(), transport.Address{Name: source.Name, HostPort: source.HostPort, Generation: source.Generation}, service)
	if err != nil {
		return nil, err
	}
	defer link.Close()
	// times reads count times, or fewer if that takes long, and returns the times in order.
	times := func(size int64, count int) (all []time.Duration, err error) {
		for spent := time.Duration(0); len(all) < count && spent < 10*longEnough; {
			took, err := b.read(link, source, size)
			if err != nil {
				return nil, err
			}
			all, spent = append(all, took), spent+took
		}
		slices.Sort(all)
		return all, nil
	}
	small, err := times(word, pings)
	if err != nil {
		return nil, err
	}
	m := &exam.Measurement{Backend: link.Backend(), Latency: small[len(small)/2]}
	for size, most := int64(firstSize), int64(len(b.landing.host)); m.Bytes < most && m.Duration < max(longEnough, 10*m.Latency); size *= 2 {
		m.Bytes = min(size, most)
		large, err := times(m.Bytes, 1)
		// Only the quickest of several counts, so that one stall does not pass for a slow link.
		if err == nil && (large[0] >= longEnough || m.Bytes == most) {
			large, err = times(m.Bytes, rounds)
		}
		if err != nil {
			return nil, err
		}
		m.Duration = large[0]
	}
	m.Notes = link.Notes()
	return m, nil
}

// read times one read, and checks what it brought.
func (b *bench) read(link transport.Link, source exam.Offer, size int64) (time.Duration, error) {
	clear(b.landing.host[:size])
	if err := b.landing.store(size); err != nil {
		return 0, err
	}
	start := time.Now()
	err := link.Read(context.Background(), []transport.Piece{{Local: b.landing.region, Remote: transport.Region(source.Region), Length: size}}, transport.After{})
	took := time.Since(start)
	if err != nil {
		return 0, err
	}
	if err := b.landing.load(size); err != nil {
		return 0, err
	}
	for at := 0; at < int(size); at += word {
		if binary.LittleEndian.Uint64(b.landing.host[at:]) != pattern(source.Seed, at) {
			return 0, fmt.Errorf("wrong bytes arrived over %s, the first at offset %d of %d", link.Backend(), at, size)
		}
	}
	return took, nil
}

func fill(host []byte, seed uint64) {
	for at := 0; at < len(host); at += word {
		binary.LittleEndian.PutUint64(host[at:], pattern(seed, at))
	}
}

// pattern differs for each offset, since its factor is odd.
func pattern(seed uint64, at int) uint64 { return (seed + uint64(at)) * 0x9e3779b97f4a7c15 }
