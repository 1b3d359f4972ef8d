//go:build linux

package party

import (
	"slices"
	"testing"
)

func TestEveryByteOfWeightsChangesAndIsChecked(t *testing.T) {
	w := &Weights{tensors: Even(2, 8192).tensors(Layout{Size: 1})}
	for i := range w.tensors {
		w.tensors[i].Host = make([]byte, 8192)
	}
	fill := func(version uint64) []byte {
		if err := w.Fill(Version{version}, nil); err != nil {
			t.Fatal(err)
		}
		return slices.Concat(w.tensors[0].Host, w.tensors[1].Host)
	}
	first, second := fill(1), fill(2)
	for i := range first {
		if first[i] == second[i] {
			t.Fatalf("byte %d is the same in both versions", i)
		}
	}
	if err := w.Check(Version{2}, nil); err != nil {
		t.Fatal(err)
	}
	if w.tensors[1].Host[8191]++; w.Check(Version{2}, nil) == nil {
		t.Error("a wrong last byte has passed")
	}
}

func TestASumShowsBlocksThatAreSwappedOrOld(t *testing.T) {
	p, err := allocate(CacheSetup{Tensors: 2, Blocks: 4, BlockBytes: 4096, Plain: true})
	if err != nil {
		t.Fatal(err)
	}
	p.scramble()
	before := checksum(p.pieces([]int{0, 3}))
	if checksum(p.pieces([]int{3, 0})) == before {
		t.Error("swapped blocks have the same sum")
	}
	if p.scramble(); checksum(p.pieces([]int{0, 3})) == before {
		t.Error("the next sample has the same sum")
	}
}
