package nccl_test

import (
	"context"
	"errors"
	"log"
	"time"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/transport/nccl"
	"github.com/muster/muster/transport/store"
)

// Each rank averages its gradients with the others', over NCCL if all of them can use it.
func ExampleNew() {
	var (
		config    collective.Config // This rank's place in the group.
		gradients transport.Tensor  // On GPU 0.
	)
	ctx := context.Background()
	host, err := collective.Join(ctx, config)
	if err != nil {
		log.Fatal(err)
	}
	group, err := nccl.New(ctx, host, nccl.Options{GPU: new(0)})
	if errors.Is(err, nccl.ErrSharedGPU) {
		group, err = host, nil
	}
	if err != nil {
		log.Fatal(err)
	}
	defer group.Close()
	if err := group.AllReduce(ctx, transport.Average, gradients); err != nil {
		log.Print(err)
	}
}

// This process is rank 1 beside a script that calls init_process_group("nccl") and broadcast.
func ExampleJoinTorch() {
	var weights transport.Tensor // On GPU 0.
	client, err := store.Dial(context.Background(), "10.0.0.1:29500")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	group, err := nccl.JoinTorch(ctx, client, nccl.Foreign{Rank: 1, Size: 2}, nccl.Options{
		Library: "/opt/venv/lib/python3.12/site-packages/nvidia/nccl/lib/libnccl.so.2",
	})
	if err == nil {
		defer group.Close()
		err = group.Broadcast(ctx, 0, weights)
	}
	if err != nil {
		log.Print(err)
	}
}
