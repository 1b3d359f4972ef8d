package weights_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/shm"
	"github.com/muster/muster/weights"
)

var seeds = flag.Uint64("seeds", 30, "how many random layouts to reshard")

// A dealer makes random models and layouts.
type dealer struct {
	*rand.Rand
	model []weights.Tensor
}

func newDealer(seed uint64) *dealer {
	d := &dealer{Rand: rand.New(rand.NewPCG(seed, 5))}
	for i := range 1 + d.IntN(4) {
		t := weights.Tensor{Name: fmt.Sprint("t", i), DType: pickOne(d, transport.U8, transport.BF16, transport.F32, transport.I64)}
		for range d.IntN(5) {
			t.Shape = append(t.Shape, pickOne[int64](d, 1, 2, 3, 4, 4, 6, 6, 7, 8, 8, d.Int64N(2)))
		}
		d.model = append(d.model, t)
	}
	return d
}

func pickOne[T any](d *dealer, of ...T) T { return of[d.IntN(len(of))] }

// slice returns an even slice of a tensor, or any.
func (d *dealer) slice(t weights.Tensor) weights.Shard {
	if count := 1 + d.IntN(4); len(t.Shape) > 0 && d.IntN(2) == 0 {
		return weights.Split(t.Name, t.Shape, d.IntN(len(t.Shape)), d.IntN(count), count)
	}
	s := weights.Shard{Name: t.Name, Shape: t.Shape}
	for _, size := range t.Shape {
		start := d.Int64N(size/2 + 1)
		s.Start, s.Size = append(s.Start, start), append(s.Size, size-start-d.Int64N((size-start)/2+1))
	}
	return s
}

// tile cuts a shard in two, again and again.
func (d *dealer) tile(s weights.Shard, depth int) []weights.Shard {
	if len(s.Size) == 0 || depth == 0 {
		return []weights.Shard{s}
	}
	dim, other := d.IntN(len(s.Size)), s
	s.Size, other.Start, other.Size = slices.Clone(s.Size), slices.Clone(s.Start), slices.Clone(s.Size)
	s.Size[dim] = d.Int64N(s.Size[dim] + 1)
	other.Start[dim], other.Size[dim] = other.Start[dim]+s.Size[dim], other.Size[dim]-s.Size[dim]
	return append(d.tile(s, depth-1), d.tile(other, d.IntN(depth))...)
}

// house returns a tensor that has shards side by side along a dimension, perhaps stacked, with padding around them.
func (d *dealer) house(name string, dtype transport.DType, shards ...weights.Shard) weights.Tensor {
	stacked := d.IntN(2)
	if len(shards[0].Size) == 0 && len(shards) > 1 {
		stacked = 1
	}
	t := weights.Tensor{Name: name, DType: dtype, Shape: make([]int64, stacked+len(shards[0].Size))}
	dim := d.IntN(max(1, len(t.Shape)))
	for _, s := range shards {
		s.At = make([]int64, len(t.Shape))
		for i, size := range append(slices.Repeat([]int64{1}, stacked), s.Size...) {
			if s.At[i] = d.Int64N(4) / 3; i == dim {
				s.At[i] += t.Shape[i]
			}
			t.Shape[i] = max(t.Shape[i], s.At[i]+size+d.Int64N(4)/3)
		}
		t.Shards = append(t.Shards, s)
	}
	return t
}

// trainer deals tiles of the model to ranks, with some copies and overlaps. If it may lose, it leaves some out.
func (d *dealer) trainer(ranks int, lose bool) []layout {
	layouts := make([]layout, ranks)
	for _, t := range d.model {
		shards := d.tile(weights.Shard{Name: t.Name, Shape: t.Shape, Start: make([]int64, len(t.Shape)), Size: t.Shape}, d.IntN(4))
		if lose && len(shards) > 1 {
			shards = shards[1:]
		}
		for range d.IntN(3) {
			shards = slices.Insert(shards, d.IntN(len(shards)), pickOne(d, d.slice(t), pickOne(d, shards...)))
		}
		for some := range slices.Chunk(shards, 1+d.IntN(2)) {
			rank := d.IntN(ranks)
			layouts[rank] = append(layouts[rank], d.house(fmt.Sprint("own", len(layouts[rank])), t.DType, some...))
		}
	}
	return layouts
}

func (d *dealer) server() (l layout) {
	for _, t := range d.model {
		switch d.IntN(4) {
		case 0:
			l = append(l, t)
		case 1:
			l = append(l, d.house("fused "+t.Name, t.DType, d.slice(t), d.slice(t)))
		default:
			l = append(l, d.house(t.Name, t.DType, d.slice(t)))
		}
	}
	return l
}

// elements returns those of the model that layouts have, by tensor and number.
func elements(layouts ...layout) map[[2]any]bool {
	has := map[[2]any]bool{}
	for _, t := range slices.Concat(layouts...) {
		if t.Shards == nil {
			t.Shards = []weights.Shard{{Name: t.Name, Shape: t.Shape, Size: t.Shape}}
		}
		for _, s := range t.Shards {
			for index := range indices(s.Size) {
				has[[2]any{s.Name, flat(s.Shape, s.Start, index)}] = true
			}
		}
	}
	return has
}

func gapsIn(offered []layout, wanted layout) (names []string) {
	has := elements(offered...)
	for element := range elements(wanted) {
		if !has[element] {
			names = append(names, element[0].(string))
		}
	}
	return names
}

var overSHM = func() medium {
	m := overTCP
	m.open = func(name string) transport.Endpoint { return must(shm.Open(configFor(name), shm.Options{})) }
	return m
}()

// Whatever the layouts, the sizes of chunks and buckets, and the way that the bytes take, each receiver
// ends with the reference's bytes, and has been sent nothing else. That is also why no result depends on the bucket size.
func TestReshardingMatchesTheReference(t *testing.T) {
	reshard(t, *seeds, overTCP, overSHM)
}

func reshard(t *testing.T, seeds uint64, media ...medium) {
	const trainers, servers = 3, 3
	among, over := join(t, trainers), join(t, trainers+servers)
	refused := 0
	for seed := range seeds {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			d := newDealer(seed)
			m, offered, wanted := pickOne(d, media...), d.trainer(trainers, seed%6 == 5), []layout{d.server(), d.server()}
			trainer := team{times(trainers, func(i int) *rank { return m.rank(t, fmt.Sprint("trainer-", i), offered[i]) }), among}
			ranks := times(servers, func(i int) *rank { // The first and the last share a lane.
				opts := []weights.Option{weights.WithBucketSize(1 << d.IntN(14)), weights.Machine(fmt.Sprint(d.IntN(2)))}
				if d.IntN(2) == 0 {
					opts = append(opts, weights.InPlace())
				}
				return m.server(t, fmt.Sprint("server-", i), wanted[i%2], opts...)
			})
			model := reference{frozen: map[string]bool{pickOne(d, d.model...).Name: true}}
			chunkSize := weights.ChunkSize(pickOne[int64](d, 29, 64, 250, 4096))

			for model.version = 1; model.version <= 2; model.version++ {
				publications, grouped := trainer.publish(model, chunkSize), d.IntN(2) == 0
				results := make([]weights.Result, servers)
				errs := atOnce(servers+trainers, func(i int) (err error) {
					switch {
					case i < servers && grouped:
						results[i], err = ranks[i].receiver.Load(t.Context(), publications[0].Offer(), weights.Over(over[i]))
					case i < servers:
						results[i], err = ranks[i].receiver.Load(t.Context(), publications[0].Offer())
					case grouped:
						err = publications[i-servers].Send(t.Context(), over[i])
					}
					return err
				})
				check(errors.Join(errs[servers:]...))
				for i, r := range ranks {
					if gaps := gapsIn(offered, r.tensors); gaps != nil {
						wantError(t, errs[i], weights.ErrMismatch, fmt.Sprintf("tensor %q has a gap", slices.Min(gaps)))
						refused++
						continue
					}
					check(errs[i])
					r.wantHeld(model)
					wantOnlyWhatChanged(r, model, results[i])
				}
				check(errors.Join(atOnce(trainers, func(i int) error { return publications[i].Retire(t.Context()) })...))
			}
			model.version--
			if errorOf(ranks[0].receiver.Digest(t.Context())) == nil {
				copyReplica(ranks[0], model, d.server())
			}
		})
	}
	if seeds >= 30 && refused == 0 {
		t.Error("no seed had a gap")
	}
}

func wantOnlyWhatChanged(r *rank, model reference, result weights.Result) {
	r.Helper()
	var frozen layout
	for _, t := range r.tensors {
		if t.Shards == nil && model.frozen[t.Name] || t.Shards != nil && model.frozen[t.Shards[0].Name] {
			frozen = append(frozen, t)
		}
	}
	if model.version == 1 {
		frozen = nil
	}
	if result.Unchanged != frozen.shardBytes() || result.Bytes+result.Unchanged != r.tensors.shardBytes() {
		r.Fatalf("%s has %d bytes, %d of them frozen, and got %#v", r.name, r.tensors.shardBytes(), frozen.shardBytes(), result)
	}
}

// copyReplica loads a rank's twin from it, and another layout if the rank has all of that.
func copyReplica(source *rank, model reference, other layout) {
	offer := must(source.receiver.Publish(source.Context())).Offer()
	for _, l := range []layout{source.tensors, other} {
		replica := source.server(source.T, "replica", l)
		if _, err := replica.receiver.Load(source.Context(), offer); gapsIn([]layout{source.tensors}, l) != nil {
			wantError(source, err, weights.ErrMismatch, "has a gap")
		} else {
			check(err)
			replica.wantHeld(model)
		}
	}
}

func TestTrainerLayoutsFeedAnyTPSize(t *testing.T) { feedAnyTPSize(t, overTCP) }

func feedAnyTPSize(t *testing.T, m medium) {
	for name, layouts := range map[string][]layout{
		"FSDP 3":       times(3, func(i int) layout { return fsdp(i, 3) }),
		"TP 2 by PP 2": times(4, func(i int) layout { return tp(i%2, 2, i/2) }),
	} {
		t.Run(name, func(t *testing.T) {
			model := reference{version: 1}
			trainer := teamOf(t, times(len(layouts), func(i int) *rank { return m.rank(t, fmt.Sprint("trainer-", i), layouts[i]) })...)
			offer := trainer.publish(model)[1].Offer()
			for _, size := range []int{1, 4} { // At 4, two ranks share each KV head.
				instance := m.instance(t, "rollout", size)
				instance.load(offer)
				instance.wantHeld(model)
				for _, r := range instance.ranks {
					if read := r.endpoint.bytes.Load(); read != r.tensors.shardBytes() {
						t.Errorf("%s of %d read %d bytes, and has %d", r.name, size, read, r.tensors.shardBytes())
					}
				}
			}
		})
	}
}

func TestAGapOrMismatchIsRefusedBeforeBytesMove(t *testing.T) {
	model := reference{version: 1}
	server := overTCP.server(t, "server", tp(1, 2), weights.InPlace())
	server.load(must(overTCP.rank(t, "trainer", fsdp(0, 1)).publish(model)).Offer())
	reads := server.endpoint.reads.Load()
	for want, change := range map[string]func(down *weights.Tensor){
		`"1.down" has a gap: no rank offers [0:32, 40:48] of its shape [32 48]`: func(down *weights.Tensor) { down.Shards[0].Size[1] = 40 },
		`"1.down" is BF16 [32 48] here, but F16 [32 48] in the offer`:           func(down *weights.Tensor) { down.DType = transport.F16 },
		`"1.down" is BF16 [32 48] here, but BF16 [32 50] in the offer`:          func(down *weights.Tensor) { down.Shards[0].Shape[1] = 50 },
		`"1.down" is held here, but not offered`:                                func(down *weights.Tensor) { down.Shards[0].Name = "1.dawn" },
	} {
		l := fsdp(0, 1)
		change(&l[slices.IndexFunc(l, func(t weights.Tensor) bool { return t.Name == "1.down" })])
		offer := must(overTCP.rank(t, "trainer", l).publish(reference{version: 2})).Offer()
		wantError(t, errorOf(server.receiver.Load(t.Context(), offer)), weights.ErrMismatch, want)
		server.wantHeld(model)
	}
	if server.endpoint.reads.Load() != reads {
		t.Error("bytes have moved")
	}
}

// A slice has no checksum until a receiver asks for it, and that one must not bless bytes that have changed meanwhile.
func TestChangedMemoryFailsTheChecksumOfASlice(t *testing.T) {
	trainer := overTCP.rank(t, "trainer", layout{{Name: "w", DType: transport.U8, Shape: []int64{4, 8}}})
	offer := must(trainer.publish(reference{version: 1})).Offer()
	trainer.tensors[0].Host[9]++
	server := overTCP.server(t, "server", layout{weights.Fuse("w", transport.U8, 0, weights.Split("w", []int64{4, 8}, 1, 0, 2))})
	wantError(t, errorOf(server.receiver.Load(t.Context(), offer)), weights.ErrChecksum, "trainer", `tensor "w"`)
	server.wantNothingHeld()
}

func TestNarrowElementsAreSlicedOnBytes(t *testing.T) {
	trainer := overTCP.rank(t, "trainer", nil)
	offer := must(weights.Publish(t.Context(), trainer.endpoint, 1, []weights.Tensor{
		{Name: "even", DType: transport.F4, Shape: []int64{2, 4}, Host: []byte{1, 2, 3, 4}},
		{Name: "odd", DType: transport.F4, Shape: []int64{2, 3}, Host: []byte{5, 6, 7}},
	})).Offer()
	receiver := weights.NewReceiver(trainer.endpoint)
	check(receiver.Attach([]weights.Tensor{
		weights.Fuse("a", transport.F4, 0, weights.Split("even", []int64{2, 4}, 1, 1, 2)),
		weights.Fuse("b", transport.F4, 0, weights.Shard{Name: "odd", Shape: []int64{2, 3}}),
	}))
	must(receiver.Load(t.Context(), offer))
	if got := fmt.Sprintf("%d %d", receiver.Tensors()[0].Host, receiver.Tensors()[1].Host); got != "[2 4] [5 6 7]" {
		t.Error(got)
	}
}

func TestBadShardsAreRefused(t *testing.T) {
	shape := []int64{4, 6}
	one := func(dtype transport.DType, own []int64, shards ...weights.Shard) weights.Tensor {
		return weights.Tensor{Name: "own", DType: dtype, Shape: own, Shards: shards}
	}
	whole := weights.Shard{Name: "w", Shape: shape}
	receiver := weights.NewReceiver(openFor(t, "server"))
	for want, tensor := range map[string]weights.Tensor{
		"has no slice 2 of 2 in dimension 0":       weights.Fuse("own", transport.U8, 0, weights.Split("w", shape, 0, 2, 2)),
		"has no slice 0 of 2 in dimension 2":       weights.Fuse("own", transport.U8, 0, weights.Split("w", shape, 2, 0, 2)),
		"has no slice 0 of 0":                      weights.Fuse("own", transport.U8, 0, weights.Split("w", shape, 0, 0, 0)),
		"fused from no shards":                     weights.Fuse("own", transport.U8, 0),
		"cannot be joined along dimension 0":       weights.Fuse("own", transport.U8, 0, whole, weights.Split("v", shape, 1, 0, 2)),
		"cannot be joined along dimension -1":      weights.Fuse("own", transport.U8, -1, whole),
		"reaches outside shape [4 6]":              one(transport.U8, shape, weights.Shard{Name: "w", Shape: shape, Start: []int64{1, 0}, Size: shape}),
		"from [-1 0] reaches outside":              one(transport.U8, shape, weights.Shard{Name: "w", Shape: shape, Start: []int64{-1, 0}, Size: shape}),
		"need the dimensions of Shape":             one(transport.U8, shape, weights.Shard{Name: "w", Shape: shape, Size: shape}),
		"which has no fewer":                       one(transport.U8, []int64{24}, whole),
		"does not fit at [0 0] in the tensor's":    one(transport.U8, []int64{4, 5}, whole),
		`its shards of "w" and "w" overlap`:        one(transport.U8, []int64{8, 6}, whole, whole),
		"needs a name":                             one(transport.U8, shape, weights.Shard{Shape: shape}),
		"do not start and end on whole bytes":      weights.Fuse("own", transport.F4, 0, weights.Split("w", shape, 1, 0, 2)),
		"is U8 [4 6] in one shard, but U8 [2 6] i": weights.Fuse("own", transport.U8, 0, weights.Split("w", shape, 0, 0, 4), weights.Split("w", []int64{2, 6}, 0, 1, 2)),
	} {
		wantError(t, receiver.Attach([]weights.Tensor{tensor}), nil, want)
	}
	wantError(t, receiver.Attach(nil), nil, "no tensors")
	wantError(t, receiver.Attach([]weights.Tensor{one(transport.U8, shape), {Name: "b", DType: transport.U8, Host: []byte{1}}}), nil, `"own"`, "Host has 0")
}
