package weights

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// An Offer tells receivers where to get a version. It is small plain data, to be
// passed in messages, and serves any number of receivers until it is retired.
type Offer struct {
	Version uint64
	Source  transport.Address
	// ID tells apart the publications of one endpoint.
	ID string
	// Tensors and Bytes give the version's size.
	Tensors int
	Bytes   int64
}

func (o Offer) service() string { return "weights/" + o.ID }

// A Publication serves one version until it is retired or closed, or its
// endpoint closes. It is safe for concurrent use.
type Publication struct {
	endpoint transport.Endpoint
	offer    Offer
	location []byte // The notice that greets each receiver.
	stop     func() // Refuses further receivers.
	release  func() // Takes the memory back.

	mu      sync.Mutex
	forget  func()
	readers map[transport.Link]struct{}
	retired bool
	drained chan struct{} // Closed once retired with no readers.
}

// Publish offers tensors in the caller's memory as a version. It reads them once,
// for their checksums. The memory must not change until [Publication.Retire] or
// [Publication.Close] has returned; if it does, receivers get [ErrChecksum].
func Publish(ctx context.Context, endpoint transport.Endpoint, version uint64, tensors []Tensor) (*Publication, error) {
	tensors, err := checkTensors(tensors)
	if err != nil {
		return nil, fmt.Errorf("publish weights version %d: %w", version, err)
	}
	return publish(ctx, endpoint, version, tensors, nil)
}

// PublishCheckpoint loads a checkpoint (see [Inspect]) and offers it as a version.
// The publication owns that memory, and needs the files no longer.
func PublishCheckpoint(ctx context.Context, endpoint transport.Endpoint, version uint64, path string) (*Publication, error) {
	memory, err := loadCheckpoint(ctx, path)
	if err != nil {
		return nil, err
	}
	return publish(ctx, endpoint, version, memory.tensors, memory)
}

// publish takes over owned, which is nil or holds the tensors.
func publish(ctx context.Context, endpoint transport.Endpoint, version uint64, tensors []Tensor, owned *arena) (*Publication, error) {
	p := &Publication{
		endpoint: endpoint,
		offer:    Offer{Version: version, Source: endpoint.Address(), ID: rand.Text(), Tensors: len(tensors)},
		stop:     func() {},
		forget:   func() {},
		readers:  map[transport.Link]struct{}{},
		drained:  make(chan struct{}),
	}
	var regions []transport.Region
	p.release = sync.OnceFunc(func() {
		for _, region := range regions {
			endpoint.Deregister(region)
		}
		owned.free()
	})
	register := func(memory []byte) (transport.Region, error) {
		region, err := endpoint.Register(transport.Memory{Host: memory})
		regions = append(regions, region)
		return region, err
	}
	err := p.describe(ctx, tensors, owned, register)
	if err == nil {
		err = p.open()
	}
	if err != nil {
		p.Close()
		return nil, fmt.Errorf("publish weights version %d: %w", version, err)
	}
	return p, nil
}

// describe registers the tensors and their manifest, and sets p.location.
func (p *Publication) describe(ctx context.Context, tensors []Tensor, owned *arena, register func([]byte) (transport.Region, error)) error {
	manifest := &datapb.Manifest{Version: p.offer.Version, ChunkSize: chunkSize}
	var region transport.Region
	var err error
	for i, t := range tensors {
		var offset int64
		if owned == nil {
			region, err = register(t.Data)
		} else if offset = owned.offsets[i]; i == 0 {
			region, err = register(owned.Bytes())
		}
		if err != nil {
			return fmt.Errorf("tensor %q: %w", t.Name, err)
		}
		manifest.Tensors = append(manifest.Tensors, &datapb.ManifestTensor{
			Name: t.Name, Dtype: string(t.DType), Shape: t.Shape, Region: uint64(region), Offset: offset,
			Checksums: make([]uint64, countChunks(int64(len(t.Data)), chunkSize)),
		})
		p.offer.Bytes += int64(len(t.Data))
	}
	err = eachBucket(ctx, tensors, chunkSize, runtime.GOMAXPROCS(0), func(_ context.Context, bucket []chunk) error {
		for _, c := range bucket {
			manifest.Tensors[c.tensor].Checksums[c.index] = xxh3.Hash(c.of(tensors))
		}
		return nil
	})
	if err != nil {
		return err
	}
	encoded, err := proto.Marshal(manifest)
	if err != nil {
		return err
	}
	if region, err = register(encoded); err != nil {
		return err
	}
	p.location, err = proto.Marshal(&datapb.ManifestLocation{Region: uint64(region), Size: int64(len(encoded)), Checksum: xxh3.Hash(encoded)})
	return err
}

func (p *Publication) open() error {
	p.mu.Lock() // The endpoint may close, and call p.Close, at any moment.
	defer p.mu.Unlock()
	stop, err := p.endpoint.Serve(p.offer.service(), p.serve)
	if err != nil {
		return err
	}
	p.stop = stop
	forget, err := p.endpoint.OnClose(func() { p.Close() })
	if err != nil {
		return err
	}
	p.forget = forget
	return nil
}

// serve counts a receiver as reading for as long as its link stands.
func (p *Publication) serve(link transport.Link) {
	p.mu.Lock()
	if p.retired {
		p.mu.Unlock()
		greet(link, nil) // It dialled just in time, and would take a closed link for a dead publisher.
		return
	}
	p.readers[link] = struct{}{}
	p.mu.Unlock()

	greet(link, p.location)

	p.mu.Lock()
	defer p.mu.Unlock()
	if delete(p.readers, link); p.retired && len(p.readers) == 0 {
		close(p.drained)
	}
}

// greet sends a link's only notice, and waits for the link to end. An empty one says "retired".
func greet(link transport.Link, notice []byte) {
	if link.Send(context.Background(), notice, transport.After{}) == nil {
		<-link.Done()
	}
}

// Offer returns what a receiver needs to get this version.
func (p *Publication) Offer() Offer { return p.offer }

// Retire refuses new receivers, and waits for those under way to finish or be
// lost. If the context ends first, it cuts them off and names them. Either way,
// the published memory may change once it returns.
func (p *Publication) Retire(ctx context.Context) error {
	defer p.Close()
	p.refuseReaders()
	select {
	case <-p.drained:
	case <-ctx.Done():
	}
	var names []string
	for _, link := range p.refuseReaders() {
		names = append(names, link.Peer().String())
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	return fmt.Errorf("retire weights version %d: cut off %s: %w", p.offer.Version, strings.Join(names, ", "), ctx.Err())
}

// Close retires the version at once. Receivers under way fail, and keep the
// version that they had. It may be called again.
func (p *Publication) Close() error {
	for _, link := range p.refuseReaders() {
		link.Close()
	}
	<-p.drained
	p.release()
	p.forget()
	return nil
}

// refuseReaders lets no more receivers start, and returns those under way.
func (p *Publication) refuseReaders() []transport.Link {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.retired {
		p.retired = true
		p.stop()
		if len(p.readers) == 0 {
			close(p.drained)
		}
	}
	return slices.Collect(maps.Keys(p.readers))
}
