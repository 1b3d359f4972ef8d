package codec

import (
	"reflect"
	"testing"

	"github.com/muster/muster/internal/pb"
)

type tree struct {
	Load     load
	Counts   map[string]int64
	Branches []*tree
}

// What decodes at all is sent on unchanged.
func FuzzDecode(f *testing.F) {
	for _, value := range []any{
		tree{Load: load{Version: 3, Path: "a", Data: []byte{1}}, Counts: map[string]int64{"n": -1}, Branches: []*tree{{}, nil}},
		[]any{1.5, "text", map[int]bool{1: true}}, &pb.Value{Type: "inner", Data: []byte{1}},
	} {
		f.Add(must(Encode(value)).Data)
	}
	f.Add([]byte("\x9a\x7f\xff\xff\xff")) // A list that claims 2³¹ items.
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = Decode[any](&pb.Value{Data: data})
		_, _ = Decode[*pb.Value](&pb.Value{Type: "muster.v1.Value", Encoding: pb.Value_PROTOBUF, Data: data})
		first, err := Decode[tree](&pb.Value{Type: "tree", Data: data})
		if err != nil {
			return
		}
		encoded := must(Encode(first))
		if least := leastSize(first); least > len(encoded.Data) {
			t.Fatalf("%d bytes were taken for at least %d", len(encoded.Data), least)
		}
		if second, err := Decode[tree](encoded); err != nil || !reflect.DeepEqual(first.Counts, second.Counts) || len(first.Branches) != len(second.Branches) || first.Load.Path != second.Load.Path {
			t.Fatalf("%+v comes back as %+v, %v", first, second, err)
		}
	})
}
