package rdmabackend

import (
	"errors"
	"fmt"
	"syscall"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/core"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/rails"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

// A registration is memory that every NIC of the endpoint can reach, or that none can.
type registration struct {
	// Memory has the local keys.
	rails.Memory
	mrs  []*verbs.MR
	host []byte // Keeps it from the collector.
	log  *zap.Logger
	// staged says why no NIC reaches the memory, with the cure, and unwritable why none may write it.
	staged, unwritable string
	// readOnly says that the process cannot write it either.
	readOnly bool
}

// A region is a registration as peers know it.
type region struct {
	// Memory has the remote keys.
	rails.Memory
	Staged string
}

func (*region) Close() {}

func (b *backend) Register(memory transport.Memory, writable bool) (core.Registration, error) {
	r := &registration{host: memory.Host, log: b.log}
	var err error
	switch {
	case memory.Size() == 0: // Devices refuse it, and no request will name it.
		r.Keys = make([]uint32, len(b.nics))
	case memory.Device != nil:
		err = b.registerGPU(r, *memory.Device)
	default:
		err = b.registerHost(r, writable)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

// access is what the application's memory grants. Relaxed ordering is safe for it, since
// only READs land there, and a completion does not pass their data on its way to memory.
func (b *backend) access() verbs.Access {
	if b.StrictOrdering {
		return verbs.LocalWrite | verbs.RemoteRead
	}
	return verbs.LocalWrite | verbs.RemoteRead | verbs.RelaxedOrdering
}

func (b *backend) registerHost(r *registration, writable bool) error {
	address := cuda.Address(r.host)
	r.Address = uint64(address)
	pin := func(access verbs.Access) error {
		return r.pin(b.nics, func(p pinner) (*verbs.MR, error) { return p.Register(address, int64(len(r.host)), r.Address, access) })
	}
	var err error
	if writable {
		err = pin(verbs.LocalWrite | verbs.RemoteRead | verbs.RemoteWrite)
	} else if err = pin(b.access()); unpinnable(err) {
		r.readOnly = readOnly(r.host)
		r.unwritable = "the kernel lets no NIC write to a mapped file: use memory from Endpoint.Alloc"
		err = pin(b.access() &^ verbs.LocalWrite)
	}
	switch {
	case err == nil:
	case !writable && unpinnable(err):
		r.staged = fmt.Sprintf("the kernel cannot pin this kind of host memory (%v): use memory from Endpoint.Alloc", err)
	case b.automatic: // A slot too, which then still serves the links over other back ends.
		r.staged = explainMemlock(err).Error()
	default:
		return explainMemlock(err)
	}
	return nil
}

// unpinnable reports a refusal of the kind of mapping, rather than of its size.
func unpinnable(err error) bool {
	return errors.Is(err, syscall.EFAULT) || errors.Is(err, syscall.EOPNOTSUPP)
}

// pin registers the memory with every NIC, or with none.
func (r *registration) pin(nics []*nic, register func(pinner) (*verbs.MR, error)) error {
	for _, n := range nics {
		mr, err := register(n.pinner)
		if err != nil {
			r.Close()
			return fmt.Errorf("%s: %w", n.name, err)
		}
		r.mrs, r.Keys = append(r.mrs, mr), append(r.Keys, mr.LocalKey)
	}
	return nil
}

func (r *registration) remoteKeys() []uint32 {
	keys := make([]uint32, len(r.Keys))
	for i, mr := range r.mrs {
		keys[i] = mr.RemoteKey
	}
	return keys
}

func (r *registration) Descriptor() []byte {
	return encode(region{Memory: rails.Memory{Address: r.Address, Keys: r.remoteKeys()}, Staged: r.staged})
}

func (r *registration) Close() {
	for _, mr := range r.mrs {
		if err := mr.Close(); err != nil {
			r.log.Error("rdma memory stays pinned until the endpoint is closed", zap.Error(err))
		}
	}
	r.mrs, r.Keys = nil, nil
}
