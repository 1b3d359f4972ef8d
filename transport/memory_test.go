package transport_test

import (
	"testing"

	"github.com/muster/muster/transport"
)

func TestASliceStaysWithinItsMemory(t *testing.T) {
	host := transport.Memory{Host: []byte("abcdef")[:4]}
	device := transport.Memory{Device: &transport.DeviceMemory{GPU: 1, Pointer: 4096, Size: 4}}
	if got := host.Slice(1, 2).Host; string(got) != "bc" || cap(got) != 2 {
		t.Errorf("got %q, with room for %d", got, cap(got))
	}
	if got := *device.Slice(1, 3).Device; got != (transport.DeviceMemory{GPU: 1, Pointer: 4097, Size: 3}) {
		t.Errorf("got %+v", got)
	}
	for _, memory := range []transport.Memory{host, device} {
		for _, outside := range [][2]int64{{-1, 1}, {1, -1}, {2, 3}} {
			func() {
				defer func() { _ = recover() }()
				t.Errorf("%v gave %+v", outside, memory.Slice(outside[0], outside[1]))
			}()
		}
	}
}
