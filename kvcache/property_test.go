package kvcache_test

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/auto"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed of the property tests; 0 takes a random one")
	seeds     = flag.Int("seeds", 0, "how many cases each property test runs; 0 takes its default")
)

// A medium is where a property test keeps its caches.
type medium struct {
	device *int
	alloc  func(t *testing.T, size int64) transport.Memory
	write  func(t testing.TB, to transport.Memory, data []byte)
	read   func(t testing.TB, from transport.Memory) []byte
}

var hostMemory = medium{
	alloc: func(_ *testing.T, size int64) transport.Memory { return transport.Memory{Host: make([]byte, size)} },
	write: func(_ testing.TB, to transport.Memory, data []byte) { copy(to.Host, data) },
	read:  func(_ testing.TB, from transport.Memory) []byte { return slices.Clone(from.Host) },
}

func TestRandomTransfersMatchTheReference(t *testing.T) {
	runProperty(t, backend(), hostMemory, hostMemory, 150)
}

// runProperty moves random requests between two pools of engines, which keep their links from case to case.
func runProperty(t *testing.T, options auto.Options, from, to medium, cases int) {
	maxTP := 8
	if testing.Short() {
		maxTP, cases = 4, cases/5
	}
	pool := func(role kvcache.Role, m medium) (engines []*kvcache.Engine) {
		for i := range maxTP {
			engine := start(kvcache.Config{
				Role: role, ID: fmt.Sprint(role, "-", i), GPU: m.device, Listen: loopback, Key: key, Silence: patience, Options: options,
			})
			t.Cleanup(func() { check(engine.Close()) })
			engines = append(engines, engine)
		}
		return engines
	}
	prefill, decode := pool(kvcache.Prefill, from), pool(kvcache.Decode, to)
	first := *firstSeed
	if first == 0 {
		first = rand.Uint64N(1 << 40)
	}
	if *seeds > 0 {
		cases = *seeds
	}
	t.Logf("-seed %d -seeds %d", first, cases)
	for seed := first; seed < first+uint64(cases) && !t.Failed(); seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s := &scenario{T: t, random: rand.New(rand.NewPCG(seed, 0))}
			s.run(&instance{medium: from, engines: prefill}, &instance{medium: to, engines: decode}, options.Backends[0])
		})
	}
}

type scenario struct {
	*testing.T
	random         *rand.Rand
	tokens, layers int
}

// An instance is one end of a scenario.
type instance struct {
	medium
	engines []*kvcache.Engine
	request kvcache.Request
	caches  []*kvcache.Cache
	// allocations are all of each rank's memory, and images are what they should hold.
	allocations [][]transport.Memory
	images      []image
}

func pick[T any](s *scenario, from ...T) T { return from[s.random.IntN(len(from))] }

func (s *scenario) maybe() bool { return s.random.IntN(2) == 0 }

func (s *scenario) run(from, to *instance, backend string) {
	source, destination := s.geometries(len(from.engines))
	s.tokens, s.layers = 1+s.random.IntN(20), 1+s.random.IntN(3)
	sourceLayout, destinationLayout := s.layout(from, source), s.layout(to, destination)
	if s.random.IntN(3) == 0 { // One order at both ends, which merges the most.
		order := pick(s, vllmOrders...)
		sourceLayout = arrangement{Layout: must(kvcache.VLLM(sourceLayout.Geometry, sourceLayout.Blocks, order))}
		destinationLayout = arrangement{Layout: must(kvcache.VLLM(destinationLayout.Geometry, destinationLayout.Blocks, order))}
	}
	s.Logf("from %+v\n%+v\nto %+v\n%+v", sourceLayout, from.request, destinationLayout, to.request)
	s.setUp(from, sourceLayout, to)
	s.setUp(to, destinationLayout, from)
	for _, image := range to.images {
		copyByElement(image, to.request, from.images, from.request, s.tokens, s.layers)
	}

	arrivals, departures := s.start(from, to)
	var sent, received int64
	for _, departure := range departures {
		sent += s.succeed(departure.Wait(s.Context())).Bytes
	}
	for _, arrival := range arrivals {
		result := s.succeed(arrival.Wait(s.Context()))
		if received += result.Bytes; result.Backend != backend {
			s.Errorf("it moved over %q; want %s", result.Backend, backend)
		}
	}
	if len(departures) > 0 && sent != received {
		s.Errorf("%d bytes were sent, and %d received", sent, received)
	}
	s.compare(from)
	s.compare(to)
}

func (s *scenario) succeed(result transport.Result, err error) transport.Result {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
	return result
}

// geometries returns two that can be converted, with no layers yet.
func (s *scenario) geometries(maxTP int) (from, to kvcache.Geometry) {
	from = kvcache.Geometry{Heads: pick(s, 1, 2, 3, 4, 6, 12), HeadDim: 1 + s.random.IntN(3), DType: pick(s, transport.F8E4M3, transport.BF16), Latent: s.random.IntN(5) == 0}
	if s.maybe() {
		from.Scales = kvcache.Scales{DType: pick(s, transport.F32, transport.F8E8M0), PerHead: s.maybe(), PerToken: s.maybe()}
	}
	for to = from; ; {
		valid := true
		for _, g := range []*kvcache.Geometry{&from, &to} {
			g.TPSize, g.BlockTokens = 1+s.random.IntN(maxTP), pick(s, 1, 2, 3, 4, 4, 4, 8)
			valid = valid && (g.Heads%g.TPSize == 0 || g.TPSize%g.Heads == 0)
		}
		if scales := from.Scales; scales.DType != "" {
			valid = valid && (scales.PerToken || from.BlockTokens%to.BlockTokens == 0) &&
				(scales.PerHead || max(1, from.Heads/from.TPSize)%max(1, to.Heads/to.TPSize) == 0)
		}
		if valid {
			return from, to
		}
	}
}

var vllmOrders = []string{"NHD", "HND", "B2NHD", "B2HND", "LBNHC", "LBHNC", "LHBNC", "BLNHC", "BLHNC", "BHLNC"}

// An arrangement is a layout, and whether to hand its K and V of each layer to the engine as separate views.
type arrangement struct {
	kvcache.Layout
	views bool
}

// layout chooses an instance's request, and a cache that holds it.
func (s *scenario) layout(in *instance, g kvcache.Geometry) arrangement {
	g.Layers = s.layers + pick(s, 0, 0, 1, 2)
	needed := (s.tokens + g.BlockTokens - 1) / g.BlockTokens
	blocks := needed + s.random.IntN(4)
	in.request = kvcache.Request{ID: "r", Tokens: s.tokens, Whole: s.random.IntN(5) == 0}
	if g.Layers > s.layers {
		in.request.Layers = kvcache.Layers{First: s.random.IntN(g.Layers - s.layers + 1), Count: s.layers}
	}
	if !in.request.Whole {
		if in.request.Blocks = s.random.Perm(blocks)[:needed]; s.maybe() {
			slices.Sort(in.request.Blocks)
		}
		if s.tokens%g.BlockTokens == 0 && s.maybe() {
			in.request.Tokens = 0
		}
	}
	if s.random.IntN(4) == 0 {
		return arrangement{Layout: pick(s, kvcache.FastDeploy, kvcache.SGLang)(g, blocks)}
	}
	l := kvcache.Layout{Geometry: g, Blocks: blocks}
	heads := max(1, g.Heads/g.TPSize)
	l.Strides = s.strides(l, heads, g.BlockTokens, g.HeadDim*g.DType.Bits()/8)
	if scales := g.Scales; scales.DType != "" {
		count := func(per bool, n int) int { return map[bool]int{true: n, false: 1}[per] }
		l.ScaleStrides = s.strides(l, count(scales.PerHead, heads), count(scales.PerToken, g.BlockTokens), scales.DType.Bits()/8)
	}
	return arrangement{l, s.maybe()}
}

// strides nests the axes in any order, with some padding, and may leave layers or K and V to separate tensors.
func (s *scenario) strides(l kvcache.Layout, heads, tokens, row int) (strides kvcache.Strides) {
	axes := []struct {
		stride *int64
		count  int
	}{{&strides.Layer, l.Geometry.Layers}, {&strides.KV, image{Layout: l}.parts()}, {&strides.Block, l.Blocks}, {&strides.Head, heads}, {&strides.Token, tokens}}
	size := int64(row)
	for _, i := range s.random.Perm(len(axes)) {
		if i >= 2 || s.maybe() {
			*axes[i].stride = size + pick[int64](s, 0, 0, 0, 0, 1, 5)
			size = *axes[i].stride * int64(axes[i].count)
		}
	}
	return strides
}

// setUp gives each rank a cache of random bytes, the same for replicas, and lists the ranks as the other end's peers.
func (s *scenario) setUp(in *instance, a arrangement, other *instance) {
	salt := s.random.Uint64()
	for a.Geometry.TPRank = range a.Geometry.TPSize {
		engine, m := in.engines[a.Geometry.TPRank], image{Layout: a.Layout}
		cache, allocations := s.cache(in, engine, a)
		s.Cleanup(func() { check(cache.Close()) })
		head, _ := m.localHeads()
		noise := rand.New(rand.NewPCG(salt, uint64(head)))
		for _, allocation := range allocations {
			data := make([]byte, allocation.Size())
			for i := range data {
				data[i] = byte(noise.Uint32())
			}
			in.write(s, allocation, data)
			m.tensors = append(m.tensors, data)
		}
		in.caches, in.allocations, in.images = append(in.caches, cache), append(in.allocations, allocations), append(in.images, m)
		other.request.Peers = append(other.request.Peers, engine.Self())
	}
}

func (s *scenario) cache(in *instance, engine *kvcache.Engine, a arrangement) (*kvcache.Cache, []transport.Memory) {
	if !a.views && s.maybe() {
		cache := must(engine.Allocate(a.Layout, kvcache.WithKeys("model")))
		return cache, cache.Tensors()
	}
	var allocations []transport.Memory
	for _, size := range must(a.TensorSizes()) {
		allocations = append(allocations, in.alloc(s.T, size))
	}
	if !a.views {
		return must(engine.Register(a.Layout, allocations, kvcache.WithKeys("model"))), allocations
	}
	m := image{Layout: a.Layout}
	_, data := m.split(a.Strides, cell{})
	var views []transport.Memory
	for n := range a.Geometry.Layers * m.parts() {
		c := cell{layer: n / m.parts(), kv: n % m.parts()}
		tensor, _ := m.split(a.Strides, c)
		views = append(views, skip(allocations[tensor], offset(a.Strides, c)))
	}
	a.Strides.Layer, a.Strides.KV = 0, 0
	return must(engine.Register(a.Layout, append(views, allocations[data:]...), kvcache.WithKeys("model"))), allocations
}

func skip(m transport.Memory, bytes int64) transport.Memory {
	if m.Device == nil {
		return transport.Memory{Host: m.Host[bytes:]}
	}
	return transport.Memory{Device: &transport.DeviceMemory{GPU: m.Device.GPU, Pointer: m.Device.Pointer + uintptr(bytes), Size: m.Device.Size - bytes}}
}

// start sets the request going, as a push, a pull or a pull by key.
func (s *scenario) start(from, to *instance) (arrivals []*kvcache.Arrival, departures []*kvcache.Departure) {
	receive, send := (*kvcache.Cache).Expect, (*kvcache.Cache).Push
	switch s.random.IntN(5) {
	case 0:
		to.request.Tokens = s.tokens
		for _, cache := range to.caches {
			source := kvcache.Source{Key: "model", Blocks: from.request.Blocks, Whole: from.request.Whole, Layers: from.request.Layers}
			arrivals = append(arrivals, must(cache.PullFrom(s.Context(), to.request, source)))
		}
		return arrivals, nil
	case 1, 2:
		if receive, send = (*kvcache.Cache).Pull, (*kvcache.Cache).Offer; s.maybe() {
			clear(from.request.Peers)
		}
	}
	var sending []func() (*kvcache.Departure, error)
	for _, cache := range from.caches { // These race with the other end.
		layers := s.random.Perm(s.layers)[:s.random.IntN(s.layers+1)]
		sending = append(sending, inBackground(func() (*kvcache.Departure, error) {
			departure, err := send(cache, s.Context(), from.request)
			if err != nil {
				return nil, err
			}
			for _, layer := range layers {
				check(departure.Write(from.request.Layers.First + layer))
			}
			return departure, departure.WriteAll()
		}))
	}
	for _, cache := range to.caches {
		arrivals = append(arrivals, must(receive(cache, s.Context(), to.request)))
	}
	for _, outcome := range sending {
		departure, err := outcome()
		s.succeed(transport.Result{}, err)
		departures = append(departures, departure)
	}
	return arrivals, departures
}

func (s *scenario) compare(in *instance) {
	for rank, allocations := range in.allocations {
		for i, allocation := range allocations {
			if got, want := in.read(s, allocation), in.images[rank].tensors[i]; !bytes.Equal(got, want) {
				s.Fatalf("tensor %d of %s has\n%x; want\n%x", i, in.engines[rank].Self().ID, got, want)
			}
		}
	}
}
