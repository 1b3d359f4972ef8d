package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
)

const (
	layers, hidden, kv, vocabulary = 4, 128, 32, 1024
	rows, columns                  = 0, 1
	// frozen is the tensor that training leaves alone. Only a receiver's first version brings it.
	frozen = "embed"
)

// shapes has the model's tensors, by the last part of their names.
var shapes = map[string][]int64{frozen: {vocabulary, hidden}, "q": {hidden, hidden}, "k": {kv, hidden}, "v": {kv, hidden}, "o": {hidden, hidden}}

// slice returns a tensor that joins one rank's rows or columns of some of the model's.
func slice(name string, dim, rank, size int, of ...string) weights.Tensor {
	var shards []weights.Shard
	for _, whole := range of {
		shards = append(shards, weights.Split(whole, shapes[whole[strings.LastIndex(whole, ".")+1:]], dim, rank, size))
	}
	return weights.Fuse(name, transport.BF16, rows, shards...)
}

// fsdp is a trainer rank's part: some rows of every tensor.
func fsdp(rank, size int) []weights.Tensor {
	tensors := []weights.Tensor{slice(frozen, rows, rank, size, frozen)}
	for layer := range layers {
		for _, projection := range []string{"q", "k", "v", "o"} {
			name := fmt.Sprint("layers.", layer, ".", projection)
			tensors = append(tensors, slice(name, rows, rank, size, name))
		}
	}
	return tensors
}

// tensorParallel is a rollout rank's part: its heads of q, k and v in one tensor, and their columns of o.
func tensorParallel(rank, size int) []weights.Tensor {
	tensors := []weights.Tensor{slice(frozen, rows, rank, size, frozen)}
	for layer := range layers {
		in := fmt.Sprint("layers.", layer, ".")
		tensors = append(tensors, slice(in+"qkv", rows, rank, size, in+"q", in+"k", in+"v"), slice(in+"o", columns, rank, size, in+"o"))
	}
	return tensors
}

// noise is the same in every process.
var noise = sync.OnceValue(func() []byte {
	random := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // It never fails.
	return random
})

// contents stands in for training. It gives each row of the model another stretch of noise at each step, and returns a tensor's part of that.
func contents(t weights.Tensor, step uint64) (data []byte) {
	const bf16 = 2
	if t.Name == frozen {
		step = 0
	}
	for _, s := range t.Shards {
		for row := range s.Size[rows] {
			at := int64(xxh3.Hash(fmt.Append(nil, s.Name, " ", s.Start[rows]+row, step)) % uint64(len(noise())/2))
			data = append(data, noise()[at+bf16*s.Start[columns]:][:bf16*s.Size[columns]]...)
		}
	}
	return data
}
