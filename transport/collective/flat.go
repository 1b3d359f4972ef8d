package collective

import (
	"iter"
	"sort"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective/internal/reduce"
)

// alignment is the widest element. Tensors and chunks start at multiples of it, so no chunk splits one.
const alignment = 8

func align(n int64) int64 { return (n + alignment - 1) &^ (alignment - 1) }

// A flat is a list of tensors, or one rank's share of each, as one run of bytes. The
// algorithms cut that into chunks with no regard for tensors, which packs small ones.
type flat struct {
	tensors       []transport.Tensor
	starts        []int64
	size          int64
	shares, share int64
}

// flatten returns the first of so many equal shares.
func flatten(tensors []transport.Tensor, shares int) flat {
	f := flat{tensors: tensors, starts: make([]int64, len(tensors)), shares: int64(shares)}
	for i, t := range tensors {
		f.starts[i] = f.size
		f.size += align(t.Size() / f.shares)
	}
	return f
}

// of returns a rank's share.
func (f flat) of(rank int) flat {
	f.share = int64(rank)
	return f
}

// A run is the part of one tensor that lies in a chunk.
type run struct {
	*transport.Tensor
	offset int64 // In the tensor.
	at, to int64 // In the chunk.
}

func (r run) host() []byte { return r.Host[r.offset:][:r.to-r.at] }

// runs yields what lies in the chunk of a size at an offset.
func (f flat) runs(offset int64, size int) iter.Seq[run] {
	return func(yield func(run) bool) {
		end := offset + int64(size)
		first := sort.Search(len(f.starts), func(i int) bool { return f.starts[i] > offset }) - 1
		for i := max(first, 0); i < len(f.starts) && f.starts[i] < end; i++ {
			length := f.tensors[i].Size() / f.shares
			from, to := max(offset, f.starts[i]), min(end, f.starts[i]+length)
			if from < to && !yield(run{&f.tensors[i], f.share*length + from - f.starts[i], from - offset, to - offset}) {
				return
			}
		}
	}
}

// contiguous returns a chunk's own memory, if it is all in one tensor on the host.
func (f flat) contiguous(offset, size int64) []byte {
	for r := range f.runs(offset, int(size)) {
		if r.Device == nil && r.to-r.at == size {
			return r.host()
		}
		break
	}
	return nil
}

// pack fills a chunk, which is staging memory, from the tensors.
func (f flat) pack(chunk []byte, offset int64) error {
	for r := range f.runs(offset, len(chunk)) {
		if r.Device == nil {
			copy(chunk[r.at:], r.host())
		}
	}
	return f.copyDevices(chunk, offset, false)
}

// unpack fills the tensors from a chunk, which is staging memory.
func (f flat) unpack(chunk []byte, offset int64) error {
	for r := range f.runs(offset, len(chunk)) {
		if r.Device == nil {
			copy(r.host(), chunk[r.at:r.to])
		}
	}
	return f.copyDevices(chunk, offset, true)
}

// copyDevices makes all of a chunk's copies from or to device memory at once.
func (f flat) copyDevices(chunk []byte, offset int64, upload bool) error {
	var copies map[int][]cuda.Copy
	for r := range f.runs(offset, len(chunk)) {
		if r.Device == nil {
			continue
		}
		c := cuda.Copy{To: cuda.Address(chunk[r.at:]), From: r.Device.Pointer + uintptr(r.offset), Size: r.to - r.at}
		if upload {
			c.To, c.From = c.From, c.To
		}
		if copies == nil {
			copies = map[int][]cuda.Copy{}
		}
		copies[r.Device.GPU] = append(copies[r.Device.GPU], c)
	}
	for ordinal, list := range copies {
		gpu, err := cuda.Open(ordinal)
		if err == nil {
			err = gpu.Copy(list)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// foldInto combines the tensors into a chunk. Those on devices go through scratch.
func (f flat) foldInto(chunk []byte, offset int64, reduction transport.Reduction, scratch []byte) error {
	if err := f.copyDevices(scratch[:len(chunk)], offset, false); err != nil {
		return err
	}
	for r := range f.runs(offset, len(chunk)) {
		from := scratch[r.at:r.to]
		if r.Device == nil {
			from = r.host()
		}
		reduce.Fold(reduction, r.DType, chunk[r.at:r.to], from)
	}
	return nil
}

// fold combines one rank's chunk into another's.
func (f flat) fold(into, from []byte, offset int64, reduction transport.Reduction) {
	for r := range f.runs(offset, len(into)) {
		reduce.Fold(reduction, r.DType, into[r.at:r.to], from[r.at:r.to])
	}
}

// finish turns a chunk that so many ranks were folded into, into the result.
func (f flat) finish(chunk []byte, offset int64, reduction transport.Reduction, ranks int) {
	for r := range f.runs(offset, len(chunk)) {
		reduce.Finish(reduction, r.DType, chunk[r.at:r.to], ranks)
	}
}
