package weights

import (
	"context"
	"fmt"

	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

const (
	// fetchers is how many buckets are under way at once, so that the link stays
	// busy while one is being verified.
	fetchers = 4
	// Bounds on what a publisher may claim.
	maxManifest  = 1 << 30
	maxChunkSize = 1 << 30
)

// A fetch gets one version from its publisher.
type fetch struct {
	endpoint transport.Endpoint
	link     transport.Link
	manifest datapb.Manifest
}

// readManifest returns the tensors of the version, without Data.
func (f *fetch) readManifest(ctx context.Context, version uint64) ([]Tensor, error) {
	notice, err := f.link.Receive(ctx)
	if err != nil {
		return nil, err
	}
	if len(notice) == 0 {
		return nil, ErrRetired
	}
	var at datapb.ManifestLocation
	if proto.Unmarshal(notice, &at) != nil || at.Size <= 0 || at.Size > maxManifest {
		return nil, f.blame("it did not say where its manifest is")
	}
	encoded := make([]byte, at.Size)
	region, err := f.endpoint.Register(transport.Memory{Host: encoded})
	if err != nil {
		return nil, err
	}
	defer f.endpoint.Deregister(region)
	whole := []transport.Piece{{Local: region, Remote: transport.Region(at.Region), Length: at.Size}}
	if err := f.link.Read(ctx, whole, transport.After{}); err != nil {
		return nil, err
	}
	switch m := &f.manifest; {
	case xxh3.Hash(encoded) != at.Checksum:
		return nil, f.blame("%w in the manifest", ErrChecksum)
	case proto.Unmarshal(encoded, m) != nil || m.ChunkSize <= 0 || m.ChunkSize > maxChunkSize:
		return nil, f.blame("its manifest is malformed")
	case m.Version != version:
		return nil, f.blame("the offer was altered: it is for version %d", m.Version)
	}
	tensors := make([]Tensor, len(f.manifest.Tensors))
	for i, t := range f.manifest.Tensors {
		tensors[i] = Tensor{Name: t.Name, DType: transport.DType(t.Dtype), Shape: t.Shape}
		size, err := tensors[i].DType.Size(t.Shape...)
		if err != nil {
			return nil, f.blame("tensor %q: %w", t.Name, err)
		}
		if int64(len(t.Checksums)) != countChunks(size, f.manifest.ChunkSize) || i > 0 && t.Name <= tensors[i-1].Name {
			return nil, f.blame("its manifest is malformed at tensor %q", t.Name)
		}
	}
	return tensors, nil
}

// readTensors fills the arena, and verifies each chunk while it is still in the CPU's cache.
func (f *fetch) readTensors(ctx context.Context, into *arena) error {
	region, err := f.endpoint.Register(transport.Memory{Host: into.Bytes()})
	if err != nil {
		return err
	}
	defer f.endpoint.Deregister(region)
	return eachBucket(ctx, into.tensors, f.manifest.ChunkSize, fetchers, func(ctx context.Context, bucket []chunk) error {
		pieces := make([]transport.Piece, len(bucket))
		for i, c := range bucket {
			source := f.manifest.Tensors[c.tensor]
			pieces[i] = transport.Piece{
				Local: region, LocalOffset: into.offsets[c.tensor] + c.offset,
				Remote: transport.Region(source.Region), RemoteOffset: source.Offset + c.offset,
				Length: c.length,
			}
		}
		if err := f.link.Read(ctx, pieces, transport.After{}); err != nil {
			return err
		}
		for _, c := range bucket {
			if source := f.manifest.Tensors[c.tensor]; xxh3.Hash(c.of(into.tensors)) != source.Checksums[c.index] {
				return f.blame("tensor %q: %w in the %d bytes at offset %d; published memory must not change until it is retired",
					source.Name, ErrChecksum, c.length, c.offset)
			}
		}
		return nil
	})
}

func (f *fetch) blame(format string, args ...any) error {
	return &transport.PeerError{Peer: f.link.Peer(), Err: fmt.Errorf(format, args...)}
}
