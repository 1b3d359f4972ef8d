package ledger

import (
	"errors"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb"
)

func TestEntryIsVettedAsItIsApplied(t *testing.T) {
	const unknownField = "\xfa\x07\x00" // Number 127, an empty message.
	known := func(format uint32) []byte {
		return must(proto.Marshal(&pb.Entry{UnixNano: 9, Format: format, Decision: &pb.Entry_NameCluster_{NameCluster: &pb.Entry_NameCluster{Id: "c"}}}))
	}
	for name, c := range map[string]struct {
		data  []byte
		newer bool
	}{
		"no format":        {known(0), false},
		"this format":      {known(Format), false},
		"an unknown field": {slices.Concat(known(0), []byte(unknownField)), false},
		"a newer format":   {known(Format + 1), true},
		"an unknown kind":  {[]byte("\x08\x09" + unknownField), true},
	} {
		entry, s := &pb.Entry{}, NewState()
		if err := proto.Unmarshal(c.data, entry); err != nil {
			t.Fatal(err)
		}
		_, applied := s.Apply(1, entry)
		if vetted := VetEntry(c.data); errors.Is(vetted, ErrNewer) != c.newer || errors.Is(applied, ErrNewer) != c.newer || (s.Cluster == "") != c.newer {
			t.Errorf("with %s, it is vetted as %v and applied as %v", name, vetted, applied)
		}
	}
}
