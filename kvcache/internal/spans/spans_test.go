package spans

import (
	"slices"
	"testing"

	"github.com/muster/muster/transport"
)

func TestMergeJoinsOnlyWhatIsKnownToBeOneAllocation(t *testing.T) {
	all := make([]byte, 100)
	host := func(from, to, capacity int) transport.Memory { return transport.Memory{Host: all[from:to:capacity]} }
	device := func(from, to int) transport.Memory {
		return transport.Memory{Device: &transport.DeviceMemory{Pointer: 4096 + uintptr(from), Size: int64(to - from)}}
	}
	for name, test := range map[string]struct {
		tensors []transport.Memory
		sizes   []int64
	}{
		"slices in a row":       {[]transport.Memory{host(40, 60, 100), host(0, 20, 100), host(20, 40, 100)}, []int64{60}},
		"a gap":                 {[]transport.Memory{host(0, 20, 100), host(21, 40, 100)}, []int64{20, 19}},
		"host neighbours":       {[]transport.Memory{host(0, 20, 20), host(20, 40, 40)}, []int64{20, 20}},
		"interleaved on a host": {[]transport.Memory{host(0, 20, 20), host(5, 25, 25), host(6, 8, 8)}, []int64{25}},
		"device neighbours":     {[]transport.Memory{device(0, 20), device(20, 40)}, []int64{20, 20}},
		"interleaved on a GPU":  {[]transport.Memory{device(5, 25), device(0, 20)}, []int64{25}},
	} {
		merged, parts := Merge(test.tensors)
		var sizes []int64
		for _, span := range merged {
			sizes = append(sizes, span.Size())
		}
		if !slices.Equal(sizes, test.sizes) {
			t.Errorf("%s: got spans of %v; want %v", name, sizes, test.sizes)
		}
		for i, part := range parts {
			if Address(merged[part.Span])+part.Offset != Address(test.tensors[i]) {
				t.Errorf("%s: tensor %d is not at %+v", name, i, part)
			}
		}
	}
}
