package weights_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/tcp"
	"github.com/muster/muster/weights"
)

// A trainer publishes each step, and a server switches between its own steps.
func Example() {
	ctx := context.Background()
	trainer, server := open("trainer"), open("server") // In a cluster, each worker is given its endpoint.
	defer trainer.Close()
	defer server.Close()

	bias := []byte{0, 0}
	model := []weights.Tensor{{Name: "bias", DType: transport.U8, Shape: []int64{2}, Host: bias}}
	receiver := weights.NewReceiver(server)
	for version := uint64(1); version <= 2; version++ {
		bias[1]++
		publication := must(weights.Publish(ctx, trainer, version, model))

		must(receiver.Stage(ctx, publication.Offer()))
		committed := must(receiver.Commit(ctx))
		fmt.Printf("version %d has %d\n", committed, receiver.Tensors()[0].Host)

		check(publication.Retire(ctx)) // The model may change again.
	}
	// Output:
	// version 1 has [0 1]
	// version 2 has [0 2]
}

// Rank 1 of an instance with a TP size of 2 takes its half of three tensors, into one of its own.
func ExampleFuse() {
	ctx := context.Background()
	trainer, server := open("trainer"), open("server")
	defer trainer.Close()
	defer server.Close()
	offer := must(weights.Publish(ctx, trainer, 1, []weights.Tensor{
		{Name: "q", DType: transport.U8, Shape: []int64{4, 2}, Host: []byte("q0q1q2q3")},
		{Name: "k", DType: transport.U8, Shape: []int64{2, 2}, Host: []byte("k0k1")},
		{Name: "v", DType: transport.U8, Shape: []int64{2, 2}, Host: []byte("v0v1")},
	})).Offer()

	const rank, size = 1, 2
	qkv := weights.Fuse("qkv", transport.U8, 0,
		weights.Split("q", []int64{4, 2}, 0, rank, size),
		weights.Split("k", []int64{2, 2}, 0, rank, size),
		weights.Split("v", []int64{2, 2}, 0, rank, size))
	qkv.Host = make([]byte, 8) // The live model's memory.
	receiver := weights.NewReceiver(server)
	check(receiver.Attach([]weights.Tensor{qkv}))

	result := must(receiver.Load(ctx, offer))
	fmt.Printf("%v holds %s; %d of %d bytes moved\n", qkv.Shape, qkv.Host, result.Bytes, offer.Bytes)
	// Output: [4 2] holds q2q3k1v1; 8 of 16 bytes moved
}

func ExampleInspect() {
	folder := must(os.MkdirTemp("", "model"))
	defer os.RemoveAll(folder)
	check(weights.WriteCheckpoint(context.Background(), filepath.Join(folder, "model.safetensors"), []weights.Tensor{
		{Name: "embedding", DType: transport.BF16, Shape: []int64{4, 8}, Host: make([]byte, 64)},
		{Name: "scale", DType: transport.F32, Host: make([]byte, 4)},
	}, nil))

	checkpoint := must(weights.Inspect(folder))
	fmt.Println(len(checkpoint.Tensors), "tensors,", checkpoint.Bytes, "bytes")
	// Output: 2 tensors, 68 bytes
}

func open(name string) transport.Endpoint { return must(tcp.Open(configFor(name))) }

func configFor(name string) transport.Config {
	return transport.Config{Listen: "127.0.0.1:0", Name: name, Key: []byte("a secret of at least 32 bytes, shared")}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
