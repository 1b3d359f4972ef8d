package weights

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/internal/pb/datapb"
)

// No receiver would read it, so the trainer must hear of it, and before rank 0 has run out of memory.
func TestAManifestOverItsLimitIsRefusedAsItGrows(t *testing.T) {
	const each = 64 << 20
	checksums, merger := make([]uint64, each/8), newMerger(nil)
	for rank := range maxMessage / each {
		err := merger.add(&datapb.Manifest{Ranks: []*datapb.WeightsServer{{}}, Tensors: []*datapb.ManifestTensor{{
			Name: fmt.Sprint(rank), Dtype: "U8", Parts: []*datapb.ManifestPart{{Box: []int64{0, 1}, Checksums: checksums, Holders: []*datapb.ManifestHolder{{}}}},
		}}})
		if last := rank == maxMessage/each-1; last != strings.Contains(fmt.Sprint(err), "limit of 1073741824 bytes at rank 15") {
			t.Fatalf("rank %d: got %v", rank, err)
		}
	}
}
