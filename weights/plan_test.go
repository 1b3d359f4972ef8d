package weights

import (
	"fmt"
	"testing"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// A trainer stacks its experts in one tensor, and an engine lists each as a shard.
func TestPlanningVisitsOnlyTheChunksThatAreWanted(t *testing.T) {
	const experts, chunksEach = 128, 8
	stack := spec{"experts", transport.U8, []int64{experts, chunksEach, defaultChunkSize}}
	manifest := &datapb.Manifest{ChunkSize: defaultChunkSize, Ranks: []*datapb.WeightsServer{{}}, Tensors: []*datapb.ManifestTensor{{
		Name: stack.name, Dtype: string(stack.dtype), Shape: stack.shape, Parts: []*datapb.ManifestPart{{
			Box: stack.whole().Flat(), Grid: stack.whole().Flat(), Checksums: make([]uint64, experts*chunksEach), Holders: []*datapb.ManifestHolder{{}},
		}},
	}}}
	var wanted []part
	for i := range experts {
		parts, err := partsOf(Fuse(fmt.Sprint(i), stack.dtype, 0, Split(stack.name, stack.shape, 0, i, experts)), nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		wanted = append(wanted, parts...)
	}
	allocations := testing.AllocsPerRun(1, func() {
		p, err := newPlan(manifest, wanted)
		if err != nil || len(p.chunks) != experts*chunksEach {
			t.Fatal("the plan lacks chunks, or:", err)
		}
		for i, c := range p.chunks {
			if c.index != i || !c.whole {
				t.Fatalf("chunk %d is planned as %+v", i, c)
			}
		}
	})
	if each := allocations / (experts * chunksEach); each > 16 {
		t.Errorf("planning took %.0f allocations for each chunk", each)
	}
}
