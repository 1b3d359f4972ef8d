package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
)

// makeCheckpoint writes about 64 MiB of noise in the shape of a model, the same each time.
func makeCheckpoint(ctx context.Context, path string) error {
	tensors := []weights.Tensor{
		{Name: "embed.weight", DType: transport.BF16, Shape: []int64{16384, 1024}},
		{Name: "logit_scale", DType: transport.F32},
	}
	for layer := range 8 {
		tensors = append(tensors,
			weights.Tensor{Name: fmt.Sprintf("layers.%d.mlp.weight", layer), DType: transport.BF16, Shape: []int64{2048, 1024}},
			weights.Tensor{Name: fmt.Sprintf("layers.%d.norm.weight", layer), DType: transport.F32, Shape: []int64{1024}})
	}
	noise := rand.NewChaCha8([32]byte{})
	for i, tensor := range tensors {
		size, err := tensor.DType.Size(tensor.Shape...)
		if err != nil {
			return err
		}
		tensors[i].Host = make([]byte, size)
		_, _ = noise.Read(tensors[i].Host) // It never fails.
	}
	return weights.WriteCheckpoint(ctx, path, tensors)
}
