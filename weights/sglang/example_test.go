package sglang_test

import (
	"context"
	"errors"
	"log"
	"os"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
	"github.com/muster/muster/weights/sglang"
)

// Each TP rank of a new replica runs this.
func ExampleLoad() {
	var (
		ranks   transport.Group  // The replica's ranks, such as from JoinGroup in a worker.
		tensors []weights.Tensor // This rank's parameters on GPU 0, in SGLang's order.
	)
	loaded, err := sglang.Load(context.Background(), sglang.LoadConfig{
		From:  sglang.Instance{URL: "http://10.0.0.5:30000", AdminKey: os.Getenv("SGLANG_ADMIN_KEY")},
		Ports: []int{35000, 35001},
		Rank:  new(ranks.Rank()),
		GPU:   new(0),
		Among: ranks,
	}, tensors)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("version %s: %v; verified: %t", loaded.Version, loaded.Result, loaded.Verified)
}

// One rank of a trainer runs this.
func ExampleUpdater() {
	var tensors []weights.Tensor // The whole model, with a checkpoint's names.
	ctx, key := context.Background(), os.Getenv("SGLANG_ADMIN_KEY")
	updater, err := sglang.Connect(ctx, sglang.UpdateConfig{
		To:     []sglang.Instance{{URL: "http://10.0.0.5:30000", AdminKey: key}, {URL: "http://10.0.0.6:30000", AdminKey: key}},
		Listen: "10.0.0.1:0",
		GPU:    new(0),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer updater.Close()

	for _, version := range []string{"step-1", "step-2"} {
		// Train here.
		result, err := updater.Push(ctx, sglang.PushConfig{Version: version}, tensors)
		if errors.Is(err, sglang.ErrHalfUpdated) {
			log.Print("the instances need all tensors again, from a new Updater")
		}
		if err != nil {
			log.Print(err)
			return
		}
		log.Print(result)
	}
}
