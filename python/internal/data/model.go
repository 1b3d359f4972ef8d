package data

import (
	"fmt"
	"slices"

	"github.com/muster/muster/python/internal/bridge"
	"github.com/muster/muster/weights"
)

// A model is a Model of muster/_model.py.
type model []modelTensor

type modelTensor struct {
	tensor
	Shards []struct {
		Name  string  `json:"name"`
		Shape []int64 `json:"shape"`
		Start []int64 `json:"start"`
		Size  []int64 `json:"size"`
		At    []int64 `json:"at"`
	} `json:"shards"`
	// Dim, if set, is the dimension along which the shards are joined.
	Dim  *int     `json:"dim"`
	Tied []string `json:"tied"`
}

func (m model) tensors() (tensors []weights.Tensor, err error) {
	tensors = make([]weights.Tensor, len(m))
	for i, t := range m {
		if tensors[i], err = t.convert(); err != nil {
			return nil, err
		}
	}
	return tensors, nil
}

func (t modelTensor) convert() (weights.Tensor, error) {
	var shards []weights.Shard
	for _, s := range t.Shards {
		shards = append(shards, weights.Shard{Name: s.Name, Shape: s.Shape, Start: s.Start, Size: s.Size, At: s.At, Tied: t.Tied})
	}
	if len(shards) == 0 && len(t.Tied) > 0 {
		shards = []weights.Shard{{Name: t.Name, Shape: t.Shape, Tied: t.Tied}}
	}
	if t.Dim != nil {
		dim := *t.Dim
		if dim < 0 {
			dim += len(t.Shape)
		}
		fused := weights.Fuse(t.Name, t.DType, dim, shards...)
		if shards = fused.Shards; !slices.Equal(fused.Shape, t.Shape) {
			err := fmt.Errorf("its shape is %v, but its shards joined along dimension %d make %v", t.Shape, *t.Dim, fused.Shape)
			return weights.Tensor{}, &bridge.Error{Err: t.failed(err), Kind: bridge.Invalid, Code: "tensor"}
		}
	}
	memory, err := t.memory()
	return weights.Tensor{Name: t.Name, DType: t.DType, Shape: t.Shape, Host: memory.Host, Device: memory.Device, Shards: shards}, err
}
