package collective

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/memfile"
)

const (
	// maxSmall is the most bytes that travel within notices. Larger calls go in chunks.
	maxSmall = 256 << 10
	maxChunk = 2 << 20
	// laneCount is how many chunks a rank works on at once, so that moving one overlaps with reducing another.
	laneCount = 2
	// slotsPerLane lets a lane fill one slot while its peer reads another.
	slotsPerLane = 2
)

// staging is all the memory that a group's calls need, whatever their size.
type staging struct {
	endpoint transport.Endpoint
	// lends says that tensors may be registered chunk by chunk, which is too slow with a NIC.
	lends bool
	// private has a chunk for each lane, and takes up memory only where it is used.
	private *transport.Buffer
	// forSends and forReceives hold the lanes that no message is using. Were they one
	// pool, two ranks' sends could take all lanes and wait for each other's receives.
	forSends, forReceives chan int

	mu sync.Mutex
	// shared has the slots, which peers read. It is made for the first large call.
	shared   *transport.Buffer
	region   transport.Region
	file     *datapb.GroupFile
	attached map[int]memfile.Mapping // The slots of peers, by rank.
	gpu      *cuda.Device            // Once it is set, both buffers are pinned.
	unpins   []func()
}

func newStaging(endpoint transport.Endpoint) (*staging, error) {
	private, err := transport.Alloc(laneCount * maxChunk)
	if err != nil {
		return nil, err
	}
	s := &staging{endpoint: endpoint, private: private, forSends: make(chan int, laneCount), forReceives: make(chan int, laneCount)}
	s.lends, s.attached = !slices.Contains(endpoint.Backends(), "rdma"), map[int]memfile.Mapping{}
	for lane := 0; lane < laneCount; lane += 2 {
		s.forSends <- lane
		s.forReceives <- lane + 1
	}
	return s, nil
}

func (s *staging) scratch(lane int) []byte { return s.private.Bytes()[lane*maxChunk:][:maxChunk] }

// share makes the slots, unless they exist.
func (s *staging) share() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shared != nil {
		return nil
	}
	shared, err := s.endpoint.Alloc(laneCount * slotsPerLane * maxChunk)
	if err != nil {
		return err
	}
	s.shared = shared
	if place, ok := memfile.Find(shared.Bytes()); ok {
		s.file = &datapb.GroupFile{Pid: int32(os.Getpid()), Fd: int32(place.Descriptor), Inode: place.Inode}
	}
	if s.region, err = s.endpoint.Register(transport.Memory{Host: shared.Bytes()}); err != nil || s.gpu == nil {
		return err
	}
	return s.pin(shared)
}

func (s *staging) slot(lane, turn int, size int64) place {
	offset := int64(lane*slotsPerLane+turn) * maxChunk
	return place{s.shared.Bytes()[offset:][:size], s.region, offset}
}

// attach returns the slots of a peer on this machine. They stay valid whatever becomes of it.
func (s *staging) attach(rank int, file *datapb.GroupFile) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.attached[rank]; !ok {
		mapping, err := memfile.Attach(int(file.GetPid()), memfile.Place{Descriptor: int(file.GetFd()), Inode: file.GetInode()}, false)
		if err != nil {
			return nil, fmt.Errorf("%w: cannot map its memory: %w", transport.ErrPeerLost, err)
		}
		s.attached[rank] = mapping
	}
	return s.attached[rank].Bytes, nil
}

func (s *staging) pin(buffer *transport.Buffer) error {
	unpin, err := s.gpu.Pin(buffer.Bytes())
	if err == nil {
		s.unpins = append(s.unpins, unpin)
	}
	return err
}

// admit gets ready for the tensors of a call, and waits for the device work that still uses them.
func (s *staging) admit(ctx context.Context, tensors []transport.Tensor) error {
	var awaited transport.After
	for i, t := range tensors {
		if t.Device != nil && t.Device.Size > 0 {
			if err := s.admitDevice(*t.Device); err != nil {
				return fmt.Errorf("tensor %d: %w", i, err)
			}
		}
		if t.After.IsZero() || t.After == awaited {
			continue
		}
		if err := cuda.Await(ctx, t.After); err != nil {
			return fmt.Errorf("waiting for the work on GPU %d: %w", t.After.GPU, err)
		}
		awaited = t.After
	}
	return nil
}

func (s *staging) admitDevice(memory transport.DeviceMemory) error {
	gpu, err := cuda.Open(memory.GPU)
	if err != nil {
		return err
	}
	if err := gpu.Check(memory); err != nil || s.gpu != nil {
		return err
	}
	s.gpu = gpu
	if err := s.pin(s.private); err != nil || s.shared == nil {
		return err
	}
	return s.pin(s.shared)
}

// free needs that the endpoint is closed.
func (s *staging) free() {
	for _, unpin := range s.unpins {
		unpin()
	}
	for _, mapping := range s.attached {
		mapping.Close()
	}
	s.private.Free()
	if s.shared != nil {
		s.shared.Free()
	}
}
