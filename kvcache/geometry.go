package kvcache

import (
	"cmp"
	"fmt"

	"github.com/muster/muster/kvcache/internal/plan"
	"github.com/muster/muster/transport"
)

// Geometry is the shape of a model's cache, and one rank's share of it. The ends
// of a transfer may differ in Layers, BlockTokens, TPSize and TPRank, and must
// agree in the rest.
type Geometry struct {
	// Layers counts those in this cache.
	Layers int
	// Heads counts the KV heads of the whole model, each of HeadDim elements for a token.
	Heads, HeadDim int
	// BlockTokens is the number of tokens in a block.
	BlockTokens int
	DType       transport.DType
	// TPSize is the tensor-parallel size; zero stands for 1. It divides Heads, or
	// is a multiple of it, and then neighbouring ranks have the same head.
	TPSize, TPRank int
	// Latent marks a cache that has no V, as under MLA.
	Latent bool
	Scales Scales
}

// Scales describes the factors that go with quantised K and V, such as FP8. Each
// block has one in the K, and one in the V, of every layer: or one for each of its
// heads, each of its tokens, or both. The zero value stands for no scales.
type Scales struct {
	DType             transport.DType
	PerHead, PerToken bool
}

// String returns the geometry as errors show it.
func (g Geometry) String() string {
	text := fmt.Sprintf("%d layers, %d heads of %d %.32s", g.Layers, g.Heads, g.HeadDim, g.DType)
	if g.Latent {
		text += " with no V"
	}
	if g.Scales != (Scales{}) {
		text += fmt.Sprintf(", %.32s scales by block", g.Scales.DType)
		if g.Scales.PerHead {
			text += " and head"
		}
		if g.Scales.PerToken {
			text += " and token"
		}
	}
	return fmt.Sprintf("%s, %d tokens a block, rank %d of TP %d", text, g.BlockTokens, g.TPRank, g.shard().Size)
}

func (g Geometry) shard() plan.Shard {
	return plan.Shard{Heads: g.Heads, Size: cmp.Or(g.TPSize, 1), Rank: g.TPRank}
}

// LocalHeads returns which of the model's heads this rank has. It returns zeros for a rank that cannot be.
func (g Geometry) LocalHeads() (first, count int) {
	if s := g.shard(); s.Check() == nil {
		return s.First(), s.Count()
	}
	return 0, 0
}

// Sources returns the ranks that this rank receives from, of an instance of
// another TP size or the same. Each head comes from one replica, and readers are
// spread evenly over the replicas.
func (g Geometry) Sources(tpSize int) ([]int, error) {
	if err := g.checkAgainst(tpSize); err != nil {
		return nil, err
	}
	return g.shard().Sources(tpSize), nil
}

// Destinations returns the ranks that this rank sends to, of an instance of
// another TP size or the same. A replica that nobody reads from has none.
func (g Geometry) Destinations(tpSize int) ([]int, error) {
	if err := g.checkAgainst(tpSize); err != nil {
		return nil, err
	}
	return g.shard().Destinations(tpSize), nil
}

func (g Geometry) checkAgainst(tpSize int) error {
	return cmp.Or(g.shard().Check(), plan.Shard{Heads: g.Heads, Size: tpSize}.Check())
}

// refuses says why a cache of this geometry cannot take the tokens of another, or returns "".
func (g Geometry) refuses(source Geometry) string {
	scaled := g.Scales != Scales{}
	switch {
	case g.Heads != source.Heads || g.HeadDim != source.HeadDim || g.Latent != source.Latent:
		return "their heads differ"
	case g.DType != source.DType:
		return "their dtypes differ"
	case g.Scales != source.Scales:
		return "their scales differ"
	case scaled && !g.Scales.PerToken && source.BlockTokens%g.BlockTokens != 0:
		return "a block would need the scales of several, as they are not by token"
	case scaled && !g.Scales.PerHead && source.shard().Count()%g.shard().Count() != 0:
		return "a rank would need the scales of several, as they are not by head"
	}
	return ""
}
