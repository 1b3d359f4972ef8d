package weights

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights/internal/box"
)

func specOf(t *datapb.ManifestTensor) spec { return spec{t.Name, transport.DType(t.Dtype), t.Shape} }

func (p place) encode() *datapb.WeightsPlace {
	return &datapb.WeightsPlace{Region: uint64(p.region), Origin: p.view.Origin, Strides: p.view.Strides}
}

// manifestOf lists one rank's stock, with a tensor for each part.
func manifestOf(s *stock, self *datapb.WeightsServer) *datapb.Manifest {
	m := &datapb.Manifest{Version: s.version, Origin: s.origin, ChunkSize: s.chunkSize, Ranks: []*datapb.WeightsServer{self}}
	for i, p := range s.parts {
		listed := &datapb.ManifestPart{
			Box: p.box.Flat(), Grid: p.grid.Flat(), Holders: []*datapb.ManifestHolder{{Part: uint32(i), Place: p.encode()}},
		}
		for _, c := range p.chunks {
			listed.Checksums = append(listed.Checksums, c.sum)
		}
		m.Tensors = append(m.Tensors, &datapb.ManifestTensor{Name: p.name, Dtype: string(p.dtype), Shape: p.shape, Parts: []*datapb.ManifestPart{listed}})
	}
	return m
}

// A merger joins the ranks' manifests, in rank order. Copies of one part become one part with several holders.
type merger struct {
	merged  *datapb.Manifest
	tensors map[string]*datapb.ManifestTensor
	parts   map[string]*datapb.ManifestPart
	bytes   int64
	encoded int // At least the size of what is merged, once encoded.
}

// framing is the most that a message takes to be a field of another.
const framing = 6

func newMerger(first *datapb.Manifest) *merger {
	return &merger{
		merged:  &datapb.Manifest{Version: first.GetVersion(), Origin: first.GetOrigin(), ChunkSize: first.GetChunkSize()},
		tensors: map[string]*datapb.ManifestTensor{}, parts: map[string]*datapb.ManifestPart{},
	}
}

// add takes over the next rank's manifest.
func (m *merger) add(share *datapb.Manifest) error {
	rank := uint32(len(m.merged.Ranks))
	m.merged.Ranks = append(m.merged.Ranks, share.Ranks...)
	m.encoded += proto.Size(share.Ranks[0]) + framing
	switch {
	case share.Version != m.merged.Version:
		return fmt.Errorf("%w: rank %d publishes version %d, but rank 0 version %d", ErrMismatch, rank, share.Version, m.merged.Version)
	case share.Origin != m.merged.Origin || share.ChunkSize != m.merged.ChunkSize:
		return fmt.Errorf("%w: ranks 0 and %d have their version %d from different publishers", ErrMismatch, rank, share.Version)
	}
	for _, t := range share.Tensors {
		known, s := m.tensors[t.Name], specOf(t)
		if known == nil {
			known = &datapb.ManifestTensor{Name: t.Name, Dtype: t.Dtype, Shape: t.Shape}
			m.tensors[t.Name] = known
			m.encoded += proto.Size(known) + framing
		} else if !s.sameType(specOf(known)) {
			return fmt.Errorf("%w: tensor %q is %v on rank %d, but %v on rank %d", ErrMismatch, t.Name, s, rank, specOf(known), known.Parts[0].Holders[0].Rank)
		}
		p := t.Parts[0]
		p.Holders[0].Rank = rank
		b, _ := box.Parse(p.Box, s.whole())
		key := fmt.Sprint(p.Box, p.Grid, t.Name)
		switch same := m.parts[key]; {
		case same == nil:
			m.parts[key], known.Parts, m.bytes = p, append(known.Parts, p), m.bytes+b.Bytes()
			m.encoded += proto.Size(p) + framing
		case slices.Equal(same.Checksums, p.Checksums):
			same.Holders = append(same.Holders, p.Holders...)
			m.encoded += proto.Size(p.Holders[0]) + framing
		default:
			return fmt.Errorf("%w: tensor %q: ranks %d and %d hold different bytes for %s; say which shard each has, or publish one copy",
				ErrMismatch, t.Name, same.Holders[0].Rank, rank, s.describe(b))
		}
	}
	if m.encoded > maxMessage {
		return fmt.Errorf("the manifest outgrows its limit of %d bytes at rank %d; publish fewer, larger shards", maxMessage, rank)
	}
	return nil
}

// finish returns the whole manifest.
func (m *merger) finish() (*datapb.Manifest, error) {
	if len(m.tensors) == 0 {
		return nil, errNoTensors
	}
	contents := xxh3.New()
	for _, name := range slices.Sorted(maps.Keys(m.tensors)) {
		t := m.tensors[name]
		m.merged.Tensors = append(m.merged.Tensors, t)
		for _, p := range t.Parts {
			fmt.Fprintf(contents, "%q %v", name, p.Box)
			_ = binary.Write(contents, binary.LittleEndian, p.Checksums) // A hash takes every write.
		}
	}
	if m.merged.Origin == 0 {
		m.merged.Origin = contents.Sum64()
	}
	return m.merged, nil
}

// checkManifest makes sure that planning from a peer's manifest stays within bounds.
func checkManifest(m *datapb.Manifest) error {
	if m.ChunkSize <= 0 || m.ChunkSize > maxChunkSize || len(m.Ranks) == 0 {
		return fmt.Errorf("its manifest is malformed: %d ranks, and chunks of %d bytes", len(m.Ranks), m.ChunkSize)
	}
	for i, t := range m.Tensors {
		if i > 0 && t.Name <= m.Tensors[i-1].Name {
			return malformedAt(t)
		} else if err := checkListed(t, len(m.Ranks)); err != nil {
			return err
		}
	}
	return nil
}

// checkShare makes sure that a rank's manifest is as manifestOf writes it, which is what a merger counts on.
func checkShare(m *datapb.Manifest) error {
	if len(m.GetRanks()) != 1 {
		return fmt.Errorf("its manifest is malformed: %d ranks in one rank's share", len(m.GetRanks()))
	}
	for _, t := range m.Tensors {
		if len(t.Parts) != 1 || len(t.Parts[0].Holders) != 1 {
			return malformedAt(t)
		} else if err := checkListed(t, 1); err != nil {
			return err
		}
	}
	return nil
}

func checkListed(t *datapb.ManifestTensor, ranks int) error {
	s := specOf(t)
	if _, err := s.dtype.Size(s.shape...); err != nil {
		return fmt.Errorf("tensor %q: %w", t.Name, err)
	}
	for _, p := range t.Parts {
		grid, ok := box.Parse(p.Grid, s.whole())
		if ok {
			_, ok = box.Parse(p.Box, grid)
		}
		if !ok || len(p.Holders) == 0 || slices.ContainsFunc(p.Holders, func(h *datapb.ManifestHolder) bool {
			return int(h.Rank) >= ranks || len(h.Place.GetStrides()) != len(grid.Size)
		}) {
			return malformedAt(t)
		}
	}
	return nil
}

func malformedAt(t *datapb.ManifestTensor) error {
	return fmt.Errorf("its manifest is malformed at tensor %q", t.Name)
}
