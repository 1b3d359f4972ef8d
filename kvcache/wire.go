package kvcache

import (
	"fmt"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/kvcache/internal/plan"
	"github.com/muster/muster/transport"
)

func encodeRank(rank, size int) *datapb.CacheRank {
	return &datapb.CacheRank{Rank: int64(rank), Size: int64(size)}
}

func (s Strides) encode() *datapb.CacheStrides {
	return &datapb.CacheStrides{Layer: s.Layer, Kv: s.KV, Block: s.Block, Head: s.Head, Token: s.Token}
}

func decodeStrides(s *datapb.CacheStrides) Strides {
	return Strides{Layer: s.GetLayer(), KV: s.GetKv(), Block: s.GetBlock(), Head: s.GetHead(), Token: s.GetToken()}
}

func (l layout) encode() *datapb.CacheLayout {
	g := l.Geometry
	return &datapb.CacheLayout{
		Layers: int64(g.Layers), Heads: int64(g.Heads), HeadDim: int64(g.HeadDim), BlockTokens: int64(g.BlockTokens),
		Dtype: string(g.DType), Rank: encodeRank(g.TPRank, g.TPSize), Latent: g.Latent,
		ScaleDtype: string(g.Scales.DType), ScalePerHead: g.Scales.PerHead, ScalePerToken: g.Scales.PerToken,
		Blocks: int64(l.Blocks), Strides: l.Strides.encode(), ScaleStrides: l.ScaleStrides.encode(),
	}
}

func decodeLayout(d *datapb.CacheLayout) (layout, error) {
	return checkLayout(Layout{
		Geometry: Geometry{
			Layers: int(d.GetLayers()), Heads: int(d.GetHeads()), HeadDim: int(d.GetHeadDim()), BlockTokens: int(d.GetBlockTokens()),
			DType: transport.DType(d.GetDtype()), TPSize: int(d.GetRank().GetSize()), TPRank: int(d.GetRank().GetRank()), Latent: d.GetLatent(),
			Scales: Scales{DType: transport.DType(d.GetScaleDtype()), PerHead: d.GetScalePerHead(), PerToken: d.GetScalePerToken()},
		},
		Blocks: int(d.GetBlocks()), Strides: decodeStrides(d.GetStrides()), ScaleStrides: decodeStrides(d.GetScaleStrides()),
	})
}

func (l Layers) encode() *datapb.CacheLayers {
	return &datapb.CacheLayers{First: int64(l.First), Count: int64(l.Count)}
}

func decodeLayers(l *datapb.CacheLayers) Layers {
	return Layers{First: int(l.GetFirst()), Count: int(l.GetCount())}
}

func (s selection) encode() *datapb.CacheSelection {
	return &datapb.CacheSelection{Blocks: s.blocks, Whole: s.whole, Tokens: s.tokens, Layers: s.layers.encode()}
}

// decodeSelection returns one that has yet to be checked.
func decodeSelection(s *datapb.CacheSelection) selection {
	return selection{blocks: s.GetBlocks(), whole: s.GetWhole(), tokens: s.GetTokens(), layers: decodeLayers(s.GetLayers())}
}

// An end is all that the planner needs to know of one end of a transfer.
type end struct {
	layout layout
	places []plan.Place // Of the tensors.
	selection
}

func (e end) encode(request string, destination *datapb.CacheRank) *datapb.CacheBegin {
	begin := &datapb.CacheBegin{
		Request: request, Layout: e.layout.encode(), Selection: e.selection.encode(), Destination: destination,
		Regions: make([]uint64, len(e.places)), Offsets: make([]int64, len(e.places)),
	}
	for i, place := range e.places {
		begin.Regions[i], begin.Offsets[i] = uint64(place.Region), place.Offset
	}
	return begin
}

func decodeEnd(begin *datapb.CacheBegin) (e end, err error) {
	if e.layout, err = decodeLayout(begin.GetLayout()); err != nil {
		return e, err
	}
	if e.selection, err = decodeSelection(begin.GetSelection()).within(e.layout); err != nil {
		return e, err
	}
	tensors := 0
	for _, grid := range e.layout.grids {
		tensors += grid.Tensors()
	}
	if len(begin.Regions) != tensors || len(begin.Offsets) != tensors {
		return e, fmt.Errorf("it has %d regions and %d offsets for %d tensors", len(begin.Regions), len(begin.Offsets), tensors)
	}
	e.places = make([]plan.Place, tensors)
	for i, offset := range begin.Offsets {
		if offset < 0 || offset > plan.MaxBytes {
			return e, fmt.Errorf("tensor %d is at offset %d", i, offset)
		}
		e.places[i] = plan.Place{Region: transport.Region(begin.Regions[i]), Offset: offset}
	}
	return e, nil
}
