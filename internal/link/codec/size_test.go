package codec

import (
	"testing"

	"github.com/muster/muster/internal/pb"
)

type digest []byte

func (digest) MarshalBinary() ([]byte, error) { return []byte("short"), nil }

func TestLeastSizeCountsOnlyWhatIsSent(t *testing.T) {
	bulk := make([]byte, 1<<16)
	type unsent struct {
		hidden  []byte
		Skipped []byte `json:"-"`
		Digest  digest
		Nothing *load
	}
	for i, c := range []struct {
		value any
		want  int
	}{
		{nil, 0}, {bulk, 1 << 16}, {&load{Path: string(bulk), Data: bulk}, 2 << 16},
		{&pb.Value{Data: bulk}, 1<<16 + 4}, {unsent{bulk, bulk, bulk, nil}, 0},
	} {
		if got, sent := leastSize(c.value), len(must(Encode(c.value)).Data); got != c.want || got > sent {
			t.Errorf("case %d: at least %d bytes, want %d; %d are sent", i, got, c.want, sent)
		}
	}
}
