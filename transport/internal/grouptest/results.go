package grouptest

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/muster/muster/transport"
)

var results = []scenario{
	{name: "Lengths", play: lengths, keeps: true},
	{name: "Reductions", play: everyReduction, keeps: true},
	{name: "AnyDTypeMoves", play: anyDTypeMoves, keeps: true},
	{name: "Lists", play: lists, keeps: true},
	{name: "EveryRoot", play: everyRoot, keeps: true},
	{name: "SameBits", play: sameBits, keeps: true},
	{name: "Barrier", play: barrier, keeps: true},
	{name: "Messages", play: messages, keeps: true},
	{name: "After", play: after, applies: func(s Subject) bool { return s.GPU != nil }, keeps: true},
	{name: "CloseAfterLastCall", play: closeAfterLastCall},
}

// large is enough bytes for a subject's algorithm for large tensors. More would slow the race detector.
const large = 260 << 10

func (r *rank) reduces(reduction transport.Reduction, dtype transport.DType) bool {
	return (dtype != transport.Bool || reduction != transport.Average) && (r.subject.Reduces == nil || r.subject.Reduces(reduction, dtype))
}

// inputs returns a rank's tensors. Each has its place in the list as its salt.
func (r *rank) inputs(specs []spec, of int) (tensors []transport.Tensor) {
	for i, s := range specs {
		tensors = append(tensors, r.tensor(s.dtype, s.inputs(of, i)))
	}
	return tensors
}

func (r *rank) wantInputs(what string, specs []spec, tensors []transport.Tensor, of int) {
	for i, s := range specs {
		r.want(what, tensors[i], s.inputs(of, i), "")
	}
}

func (r *rank) wantReduced(what string, specs []spec, tensors []transport.Tensor, reduction transport.Reduction) {
	for i, s := range specs {
		r.want(what, tensors[i], s.reduced(reduction, r.Size(), i), reduction)
	}
}

func (r *rank) broadcast(specs []spec, root int) {
	tensors := r.inputs(specs, r.Rank())
	r.must(r.Broadcast(r.ctx, root, tensors...))
	r.wantInputs("broadcast", specs, tensors, root)
}

func (r *rank) allReduce(specs []spec, reduction transport.Reduction) {
	tensors := r.inputs(specs, r.Rank())
	r.must(r.AllReduce(r.ctx, reduction, tensors...))
	r.wantReduced("all-reduce", specs, tensors, reduction)
}

func (r *rank) reduce(specs []spec, root int, reduction transport.Reduction) {
	tensors := r.inputs(specs, r.Rank())
	r.must(r.Reduce(r.ctx, root, reduction, tensors...))
	if r.Rank() == root {
		r.wantReduced("reduce", specs, tensors, reduction)
	} else {
		r.wantInputs("reduce, beside the root", specs, tensors, r.Rank())
	}
}

// whole joins a share for each rank.
func (r *rank) whole(share func(rank int) []byte) []byte {
	shares := make([][]byte, r.Size())
	for rank := range shares {
		shares[rank] = share(rank)
	}
	return bytes.Join(shares, nil)
}

// allGather takes the specs for those of the parts.
func (r *rank) allGather(specs []spec, inPlace bool) {
	partitions := make([]transport.Partition, len(specs))
	for i, s := range specs {
		data, at := make([]byte, s.bytes()*int64(r.Size())), s.bytes()*int64(r.Rank())
		if inPlace {
			copy(data[at:], s.inputs(r.Rank(), i))
		}
		p := &partitions[i]
		if p.Whole = r.tensor(s.dtype, data); inPlace {
			p.Part = slice(p.Whole, at, s.bytes())
		} else {
			p.Part = r.tensor(s.dtype, s.inputs(r.Rank(), i))
		}
	}
	r.must(r.AllGather(r.ctx, partitions...))
	for i, s := range specs {
		r.want("all-gather", partitions[i].Whole, r.whole(func(rank int) []byte { return s.inputs(rank, i) }), "")
		r.want("all-gather's part", partitions[i].Part, s.inputs(r.Rank(), i), "")
	}
}

func (r *rank) reduceScatter(specs []spec, reduction transport.Reduction, inPlace bool) {
	partitions, wholes := make([]transport.Partition, len(specs)), make([][]byte, len(specs))
	for i, s := range specs {
		wholes[i] = r.whole(func(share int) []byte { return s.inputs(r.Rank(), i*r.Size()+share) })
		p := &partitions[i]
		if p.Whole = r.tensor(s.dtype, bytes.Clone(wholes[i])); inPlace {
			p.Part = slice(p.Whole, s.bytes()*int64(r.Rank()), s.bytes())
		} else {
			p.Part = r.tensor(s.dtype, make([]byte, s.bytes()))
		}
	}
	r.must(r.ReduceScatter(r.ctx, reduction, partitions...))
	for i, s := range specs {
		r.want("reduce-scatter", partitions[i].Part, s.reduced(reduction, r.Size(), i*r.Size()+r.Rank()), reduction)
		if inPlace {
			copy(wholes[i][s.bytes()*int64(r.Rank()):], r.read(partitions[i].Part))
		}
		r.want("reduce-scatter's whole", partitions[i].Whole, wholes[i], "")
	}
}

// passOn sends tensors to the next rank in a ring.
func (r *rank) passOn(specs []spec) {
	if r.Size() == 1 {
		return
	}
	next, previous := (r.Rank()+1)%r.Size(), (r.Rank()+r.Size()-1)%r.Size()
	out, in := r.inputs(specs, r.Rank()), r.inputs(specs, r.Rank())
	r.must(r.Exchange(r.ctx, []transport.Message{{Rank: next, Tensors: out}}, []transport.Message{{Rank: previous, Tensors: in}}))
	r.wantInputs("exchange", specs, in, previous)
	r.wantInputs("what exchange sent", specs, out, r.Rank())
}

// everyOperation takes wholes for the tensors of most, and parts for those that have a Partition.
func (r *rank) everyOperation(wholes, parts []spec, turn int) {
	r.broadcast(wholes, turn%r.Size())
	r.allReduce(wholes, transport.Sum)
	r.reduce(wholes, (turn+1)%r.Size(), transport.Sum)
	r.allGather(parts, turn%2 == 0)
	r.reduceScatter(parts, transport.Sum, turn%2 == 1)
	r.passOn(wholes)
	r.free()
}

func lengths(r *rank) {
	all := []int64{0, 4, 12, 4100}
	for _, length := range r.subject.Lengths {
		all = append(all, length, length+8*int64(r.Size()))
	}
	for turn, length := range append(all, 3*large) {
		r.doing = fmt.Sprintf("%d bytes", length)
		r.everyOperation([]spec{{transport.F32, length / 4}}, []spec{{transport.F32, (length/4 + int64(r.Size()) - 1) / int64(r.Size())}}, turn)
	}
}

func everyReduction(r *rank) {
	for turn, reduction := range reductions {
		r.doing = string(reduction)
		var specs []spec
		for _, dtype := range reducible {
			if r.reduces(reduction, dtype) {
				specs = append(specs, spec{dtype, 67})
				r.allReduce(specs[len(specs)-1:], reduction)
			}
		}
		for _, specs := range [][]spec{specs, append(specs, spec{transport.I32, large / 4})} {
			r.allReduce(specs, reduction)
			r.reduce(specs, turn%r.Size(), reduction)
		}
		r.allReduce([]spec{{transport.F32, large / 4}}, reduction)
		r.reduceScatter(specs, reduction, turn%2 == 0)
		r.reduceScatter([]spec{{transport.F32, large/4/int64(r.Size()) + 1}}, reduction, turn%2 == 1)
		r.free()
	}
}

func anyDTypeMoves(r *rank) {
	specs := []spec{{transport.F8E4M3, 33}, {transport.C64, 5}, {transport.U16, 7}, {transport.Bool, 3}, {transport.F8E8M0, 1}}
	r.broadcast(specs, 0)
	r.allGather(specs, false)
	r.passOn(specs)
	for _, dtype := range []transport.DType{transport.F4, transport.F6E2M3} {
		t := r.tensor(dtype, []byte{byte(r.Rank()), 2, 3})
		r.must(r.Broadcast(r.ctx, 0, t))
		if got := r.read(t); !bytes.Equal(got, []byte{0, 2, 3}) {
			r.fail("a broadcast of %s gave %v", dtype, got)
		}
	}
}

func lists(r *rank) {
	var many []spec
	for i := range int64(40) {
		many = append(many, spec{[]transport.DType{transport.U8, transport.F64, transport.BF16, transport.I32}[i%4], i * 7 % 11})
	}
	mixed := slices.Concat(many[:9], []spec{{transport.U8, large + 1}, {transport.F32, 0}, {transport.I64, 4001}}, many[:9])
	for turn, specs := range [][]spec{nil, {{transport.F32, 0}, {transport.U8, 0}}, many, mixed} {
		r.doing = fmt.Sprintf("%d tensors", len(specs))
		r.everyOperation(specs, specs, turn)
	}
}

func everyRoot(r *rank) {
	for root := range r.Size() {
		for _, specs := range [][]spec{{{transport.I32, 3}}, {{transport.I32, large / 4}}} {
			r.broadcast(specs, root)
			r.reduce(specs, root, transport.Max)
		}
	}
}

// sameBits sums floats whose rounding depends on the order.
func sameBits(r *rank) {
	for _, s := range []spec{{transport.F32, 1000}, {transport.BF16, 1000}, {transport.F32, large / 4}, {transport.F16, large / 2}} {
		input := func(rank, i int) uint64 { return s.encode(rand.New(rand.NewPCG(uint64(rank), uint64(i))).Float64()) }
		t := r.tensor(s.dtype, s.tile(func(i int) uint64 { return input(r.Rank(), i) }))
		r.must(r.AllReduce(r.ctx, transport.Sum, t))
		got := r.read(t)
		for rank, theirs := range r.share(got) {
			if !bytes.Equal(got, theirs) {
				r.fail("the sum of %d × %s differs from rank %d's", s.elements, s.dtype, rank)
			}
		}
		for i := range period {
			want := plainly(transport.Sum, r.Size(), func(rank int) float64 { return s.decode(input(rank, i)) }, func(v float64) float64 { return v })
			if sum := s.decode(s.at(got, i)); !(math.Abs(sum-want) <= want*float64(r.Size())*epsilons[s.dtype]) {
				r.fail("element %d of the sum of %s is %v; want about %v", i, s.dtype, sum, want)
			}
		}
	}
}

// barrier has each rank in turn come last.
func barrier(r *rank) {
	for last := range r.Size() {
		key := fmt.Sprint("barrier ", last)
		for count := int64(0); r.Rank() == last && count < int64(r.Size()-1); {
			var err error
			count, err = r.notes.Add(r.ctx, key, 0)
			r.must(err)
		}
		_, err := r.notes.Add(r.ctx, key, 1)
		r.must(err)
		r.must(r.Barrier(r.ctx))
		if count, err := r.notes.Add(r.ctx, key, 0); err != nil || count != int64(r.Size()) {
			r.fail("the barrier ended when %d ranks had come (%v)", count, err)
		}
	}
}

func messages(r *rank) {
	kinds := [][]spec{{{transport.I32, 5}}, {{transport.U8, large}, {transport.F32, 3}}, {{transport.I32, 6}}}
	r.doing = "all to all"
	var sends, receives []transport.Message
	for peer := range r.Size() {
		for _, specs := range kinds {
			if peer != r.Rank() {
				sends = append(sends, transport.Message{Rank: peer, Tensors: r.inputs(specs, r.Rank()*r.Size()+peer)})
				receives = append(receives, transport.Message{Rank: peer, Tensors: r.inputs(specs, -1)})
			}
		}
	}
	r.must(r.Exchange(r.ctx, sends, receives))
	for i, m := range receives {
		r.wantInputs("exchange", kinds[i%len(kinds)], m.Tensors, m.Rank*r.Size()+r.Rank())
	}
	r.must(r.Exchange(r.ctx, nil, nil))

	r.doing = "down a pipeline"
	for _, specs := range kinds {
		tensors := r.inputs(specs, r.Rank())
		if r.Rank() > 0 {
			r.must(r.Receive(r.ctx, r.Rank()-1, tensors...))
		}
		if r.Rank() < r.Size()-1 {
			r.must(r.Send(r.ctx, r.Rank()+1, tensors...))
		}
		r.wantInputs("receive", specs, tensors, 0)
	}
	r.must(r.Barrier(r.ctx))
}

// closeAfterLastCall has ranks leave while others still finish.
func closeAfterLastCall(r *rank) {
	for turn, elements := range []int64{1, large} {
		if turn > 0 {
			r.join()
		}
		specs := []spec{{transport.U8, elements}}
		tensors := r.inputs(specs, r.Rank())
		r.must(r.Broadcast(r.ctx, turn%r.Size(), tensors...))
		r.must(r.Close())
		r.wantInputs("broadcast", specs, tensors, turn%r.Size())
		r.wantEnd(r.Barrier(r.ctx), anyRank, transport.ErrClosed)
	}
}
