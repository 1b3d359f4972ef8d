package weights

import (
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/machine"
	"github.com/muster/muster/transport"
)

// An Option configures the calls that its comment names, and others ignore it.
// [Receiver.Load] heeds those of Stage and of Commit. Those given to [NewReceiver] hold for all of its calls.
type Option func(*options)

type options struct {
	among, over transport.Group
	after       transport.After
	inPlace     bool
	rewind      bool
	ordinal     *int
	bucketSize  int64
	metadata    map[string]string

	// Only tests set these.
	chunkSize int64
	machine   string
}

func optionsOf(lists ...[]Option) options {
	o := options{chunkSize: defaultChunkSize, machine: thisMachine()}
	for _, opt := range slices.Concat(lists...) {
		if opt != nil {
			opt(&o)
		}
	}
	return o
}

// Among makes a Publish or a Commit the work of all the ranks of a group, each of which makes
// the same call. The ranks of a trainer then offer one version together, and those of an
// instance commit the same version or none. Only small host tensors pass through the group.
func Among(group transport.Group) Option { return func(o *options) { o.among = group } }

// Over has Stage take its bytes through a group, which is how weights move over NCCL. Every rank of
// the group calls either Stage with this option, or [Publication.Send]. What the group does not
// deliver, because it fails or does not suit the memory, comes over links; [Result.Notes] says so.
func Over(group transport.Group) Option { return func(o *options) { o.over = group } }

// After names the device work that a call must wait for: for Publish, Digest and WriteCheckpoint that
// which writes the tensors, and for Commit, or a Stage in place, that which still uses them.
func After(work transport.After) Option { return func(o *options) { o.after = work } }

// InPlace has Stage write into the tensors themselves, and so need no second copy. Nothing may
// read them meanwhile. From the first write until a Commit, the receiver holds no version.
func InPlace() Option { return func(o *options) { o.inPlace = true } }

// Rewind lets Stage take a version that is older than the receiver's, as after a trainer has gone back to a checkpoint.
// The versions that came before it no longer count, so those that follow it need no Rewind.
func Rewind() Option { return func(o *options) { o.rewind = true } }

// OnGPU puts the tensors that PublishCheckpoint, Attach or Stage allocates on the GPU with a CUDA index.
func OnGPU(ordinal int) Option { return func(o *options) { o.ordinal = &ordinal } }

// WithBucketSize sets about how many bytes Stage moves at a time. It changes the speed, and never the result.
// With 0 or less it is 1 MiB for host memory (8 from a publisher over shm), and 16 MiB for device memory.
func WithBucketSize(bytes int64) Option { return func(o *options) { o.bucketSize = bytes } }

// WithMetadata is what WriteCheckpoint puts in the file's __metadata__.
func WithMetadata(metadata map[string]string) Option {
	return func(o *options) { o.metadata = metadata }
}

// gpu returns where to allocate, which is nil for the host.
func (o options) gpu() (*cuda.Device, error) {
	if o.ordinal == nil {
		return nil, nil
	}
	return cuda.Open(*o.ordinal)
}

func (o options) bucketFor(h *holding) int64 {
	switch {
	case o.bucketSize > 0:
		return o.bucketSize
	case h.onGPU():
		return deviceBucket
	}
	return hostBucket
}

// thisMachine is equal in processes between which bytes cross no network. As for shm, a network namespace is a machine.
var thisMachine = sync.OnceValue(func() string {
	id, _ := machine.Identify()
	if id.Boot == "" {
		name, _ := os.Hostname() // Without one, the chains are only longer than they need be.
		return fmt.Sprintf("%q", name)
	}
	return id.Boot + id.NetworkNamespace
})
