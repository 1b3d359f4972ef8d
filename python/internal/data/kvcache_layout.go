package data

import (
	"cmp"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/python/internal/bridge"
	"github.com/muster/muster/transport"
)

// These are the types of package kvcache, under the names that Python gives their fields.
type (
	cacheScales struct {
		DType    transport.DType `json:"dtype"`
		PerHead  bool            `json:"per_head"`
		PerToken bool            `json:"per_token"`
	}
	cacheGeometry struct {
		Layers      int             `json:"layers"`
		Heads       int             `json:"heads"`
		HeadDim     int             `json:"head_dim"`
		BlockTokens int             `json:"block_tokens"`
		DType       transport.DType `json:"dtype"`
		TPSize      int             `json:"tp_size"`
		TPRank      int             `json:"tp_rank"`
		Latent      bool            `json:"latent"`
		Scales      cacheScales     `json:"scales"`
	}
	cacheStrides struct {
		Layer int64 `json:"layer"`
		KV    int64 `json:"kv"`
		Block int64 `json:"block"`
		Head  int64 `json:"head"`
		Token int64 `json:"token"`
	}
	cacheLayout struct {
		Geometry     cacheGeometry `json:"geometry"`
		Blocks       int           `json:"blocks"`
		Strides      cacheStrides  `json:"strides"`
		ScaleStrides cacheStrides  `json:"scale_strides"`
	}
)

func (g cacheGeometry) value() kvcache.Geometry {
	return kvcache.Geometry{
		Layers: g.Layers, Heads: g.Heads, HeadDim: g.HeadDim, BlockTokens: g.BlockTokens, DType: g.DType,
		TPSize: g.TPSize, TPRank: g.TPRank, Latent: g.Latent, Scales: kvcache.Scales(g.Scales),
	}
}

func (l cacheLayout) value() kvcache.Layout {
	return kvcache.Layout{Geometry: l.Geometry.value(), Blocks: l.Blocks, Strides: kvcache.Strides(l.Strides), ScaleStrides: kvcache.Strides(l.ScaleStrides)}
}

func describeLayout(l kvcache.Layout) cacheLayout {
	g := l.Geometry
	return cacheLayout{
		Geometry: cacheGeometry{
			Layers: g.Layers, Heads: g.Heads, HeadDim: g.HeadDim, BlockTokens: g.BlockTokens, DType: g.DType,
			TPSize: g.TPSize, TPRank: g.TPRank, Latent: g.Latent, Scales: cacheScales(g.Scales),
		},
		Blocks: l.Blocks, Strides: cacheStrides(l.Strides), ScaleStrides: cacheStrides(l.ScaleStrides),
	}
}

func init() {
	bridge.DefineQuick("kvcache.preset", presetLayout)
	bridge.DefineQuick("kvcache.measure", measureLayout)
	bridge.DefineQuick("kvcache.local_heads", func(_ *bridge.Call, args struct{ Geometry cacheGeometry }) (any, error) {
		g := args.Geometry.value()
		first, count := g.LocalHeads()
		_, err := g.Sources(1) // It says why a rank cannot be.
		return []int{first, first + count}, bridge.OrElse(err, bridge.Invalid)
	})
	bridge.DefineQuick("kvcache.ranks", ranksAcross)
	bridge.Define("kvcache.rank_table", func(call *bridge.Call, _ struct{}) (any, error) {
		devices, err := kvcache.ParseRankTable(call.Payload)
		return devices, bridge.OrElse(err, bridge.Invalid)
	})
}

func presetLayout(_ *bridge.Call, args struct {
	Preset   string        `json:"preset"`
	Geometry cacheGeometry `json:"geometry"`
	Blocks   int           `json:"blocks"`
	Order    string        `json:"order"`
},
) (_ any, err error) {
	g := args.Geometry.value()
	layout := kvcache.FastDeploy(g, args.Blocks)
	switch args.Preset {
	case "sglang":
		layout = kvcache.SGLang(g, args.Blocks)
	case "vllm":
		layout, err = kvcache.VLLM(g, args.Blocks, args.Order)
	}
	if err == nil {
		_, err = layout.TensorSizes()
	}
	return describeLayout(layout), bridge.OrElse(err, bridge.Invalid)
}

// measureLayout returns the layout with its defaults filled in, and the bytes of each tensor.
func measureLayout(_ *bridge.Call, args struct{ Layout cacheLayout }) (any, error) {
	layout := args.Layout.value()
	sizes, err := layout.TensorSizes()
	if err != nil {
		return nil, bridge.OrElse(err, bridge.Invalid)
	}
	dense := kvcache.FastDeploy(layout.Geometry, layout.Blocks)
	layout.Strides, layout.ScaleStrides = cmp.Or(layout.Strides, dense.Strides), cmp.Or(layout.ScaleStrides, dense.ScaleStrides)
	return map[string]any{"layout": describeLayout(layout), "sizes": sizes}, nil
}

func ranksAcross(_ *bridge.Call, args struct {
	Geometry cacheGeometry `json:"geometry"`
	TPSize   int           `json:"tp_size"`
	Sending  bool          `json:"sending"`
},
) (any, error) {
	across := args.Geometry.value().Sources
	if args.Sending {
		across = args.Geometry.value().Destinations
	}
	ranks, err := across(args.TPSize)
	return append([]int{}, ranks...), bridge.OrElse(err, bridge.Invalid)
}
