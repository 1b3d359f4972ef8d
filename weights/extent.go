package weights

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
)

// An extent is the addresses that some memory takes up.
type extent struct {
	ordinal    int // Of its GPU, or -1 on the host.
	start, end uintptr
}

func extentOf(m transport.Memory) extent {
	switch {
	case m.Size() == 0:
		return extent{}
	case m.Device != nil:
		return extent{m.Device.GPU, m.Device.Pointer, m.Device.Pointer + uintptr(m.Size())}
	}
	return extent{-1, cuda.Address(m.Host), cuda.Address(m.Host) + uintptr(m.Size())}
}

func (e extent) overlaps(other extent) bool {
	return e.ordinal == other.ordinal && max(e.start, other.start) < min(e.end, other.end)
}

// checkApart refuses tensors that share memory. A version that has other bytes for each could never be whole in them.
func checkApart(tensors []Tensor) error {
	sorted := slices.Clone(tensors)
	slices.SortStableFunc(sorted, func(a, b Tensor) int {
		x, y := extentOf(a.Memory()), extentOf(b.Memory())
		return cmp.Or(cmp.Compare(x.ordinal, y.ordinal), cmp.Compare(x.start, y.start))
	})
	for i := 1; i < len(sorted); i++ {
		if a, b := sorted[i-1], sorted[i]; extentOf(a.Memory()).overlaps(extentOf(b.Memory())) {
			return fmt.Errorf("tensors %q and %q share memory; of tied tensors, attach only one", a.Name, b.Name)
		}
	}
	return nil
}
