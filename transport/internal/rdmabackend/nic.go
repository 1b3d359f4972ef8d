package rdmabackend

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

// probeBytes is two packets of the largest MTU, so that a probe finds a switch that drops those.
const probeBytes = 8 << 10

// A pinner is the part of a device that registers memory. Tests put a double in its place, to stand in for GPUDirect.
type pinner interface {
	Register(address uintptr, length int64, iova uint64, access verbs.Access) (*verbs.MR, error)
	RegisterDMABuf(fd int, offset, length int64, iova uint64, access verbs.Access) (*verbs.MR, error)
}

// A nic is an open device, and what all links share of it.
type nic struct {
	*verbs.Device
	name   string
	pinner pinner
	// silent is the completion queue of the connections that peers dial.
	silent *verbs.CQ
	// scratch is what peers' probes read, and where ours and read-backs land. Nobody looks at it.
	scratch   []byte
	scratchMR *verbs.MR
}

func openNIC(name string) (*nic, error) {
	device, err := verbs.Open(name)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("open %s: %w: this user or container needs to read and write /dev/infiniband/uverbs*", name, err)
	} else if err != nil {
		return nil, fmt.Errorf("open %s: %w", name, explainMemlock(err))
	}
	n := &nic{Device: device, name: name, pinner: device, scratch: make([]byte, probeBytes)}
	if n.silent, err = n.NewSilentCQ(); err == nil {
		n.scratchMR, err = n.Register(cuda.Address(n.scratch), probeBytes, n.scratchAddress(), verbs.LocalWrite|verbs.RemoteRead)
	}
	if err != nil {
		n.close()
		return nil, fmt.Errorf("open %s: %w", name, explainMemlock(err))
	}
	return n, nil
}

func (n *nic) scratchAddress() uint64 { return uint64(cuda.Address(n.scratch)) }

// addressOf is for memory that does not move, and that the caller keeps alive: Go's heap, or none of Go's.
func (n *nic) close() {
	if n.scratchMR != nil {
		_ = n.scratchMR.Close() // Closing the device revokes it in any case.
	}
	if n.silent != nil {
		n.silent.Close()
	}
	n.Close()
}
