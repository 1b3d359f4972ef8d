package kvcache

import (
	"fmt"
	"maps"
	"slices"
)

// FastDeploy returns the layout with a K and a V tensor for each layer, both
// [block, head, token, dim]. Scales are tensors of their own, in the same order.
func FastDeploy(geometry Geometry, blocks int) Layout { return dense(geometry, blocks, "BHN") }

// SGLang returns the layout with a K and a V tensor for each layer, both [token,
// head, dim]. BlockTokens is its page size, and blocks counts its pages.
func SGLang(geometry Geometry, blocks int) Layout { return dense(geometry, blocks, "BNH") }

// vllmOrders has the axes of each of vLLM's orders.
var vllmOrders = map[string]string{
	"NHD": "2BNH", "HND": "2BHN", "B2NHD": "B2NH", "B2HND": "B2HN",
	"LBNHC": "BNH2", "LBHNC": "BHN2", "LHBNC": "HBN2",
	"BLNHC": "BLNH2", "BLHNC": "BLHN2", "BHLNC": "BHLN2",
}

// VLLM returns one of vLLM's layouts, in which K and V share a tensor:
//
//   - "NHD" and "HND" have a tensor for each layer, [2, block, token, head, dim] or
//     [2, block, head, token, dim]. "B2NHD" and "B2HND" put the block first.
//   - "LBNHC", "LBHNC", "LHBNC", "BLNHC", "BLHNC" and "BHLNC" are its names for the
//     orders of layer, block, head, token (N) and content, which is K and then V.
//     Those that start with L have a tensor for each layer, and the others have one for all.
//
// For padded pages, raise the strides from Block outwards.
func VLLM(geometry Geometry, blocks int, order string) (Layout, error) {
	axes, known := vllmOrders[order]
	if !known {
		return Layout{}, fmt.Errorf("unknown vLLM order %.32q: want one of %v", order, slices.Sorted(maps.Keys(vllmOrders)))
	}
	return dense(geometry, blocks, axes), nil
}

// MLA returns the layout with one tensor for each layer, [block, token, latent],
// which is the same on every rank. HeadDim is the size of the latent; Heads and Latent need not be set.
func MLA(geometry Geometry, blocks int) Layout {
	geometry.Heads, geometry.Latent = 1, true
	return dense(geometry, blocks, "BNH")
}

// dense leaves the errors of a geometry to whoever checks the layout.
func dense(geometry Geometry, blocks int, order string) Layout {
	l := Layout{Geometry: geometry, Blocks: blocks}
	if grid, err := geometry.dataGrid(); err == nil {
		grid.Blocks = blocks
		l.Strides = denseStrides(grid, order)
	}
	if grid, err := geometry.scaleGrid(); err == nil {
		grid.Blocks = blocks
		l.ScaleStrides = denseStrides(grid, order)
	}
	return l
}
