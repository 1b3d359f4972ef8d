package main

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// This is how to test a job: give its driver the context of a simulated cluster.
func TestJobRunsOnTheNodesThatAreLeft(t *testing.T) {
	cluster := clustertest.Start(t, clustertest.Config{Nodes: clustertest.Nodes(4, 1)})
	cluster.Kill("node-0")

	if err := run(cluster.Context(), tinyModel(t)); err != nil {
		t.Fatal(err)
	}
	if left, err := cluster.Client().Groups(t.Context(), client.GroupFilter{}); err != nil || len(left) > 0 {
		t.Errorf("the job has left %v behind (%v)", left, err)
	}
}

func TestBadCheckpointReservesNothing(t *testing.T) {
	cluster, model := clustertest.Start(t, clustertest.Config{Nodes: clustertest.Nodes(3, 1)}), tinyModel(t)
	if err := os.Truncate(model, 100); err != nil {
		t.Fatal(err)
	}
	if err := run(cluster.Context(), model); !errors.Is(err, weights.ErrCheckpoint) {
		t.Errorf("got %v", err)
	}
	if ever, err := cluster.Client().Groups(t.Context(), client.GroupFilter{Removed: true}); err != nil || len(ever) > 0 {
		t.Errorf("the job reserved %v (%v)", ever, err)
	}
}

func TestCheckFindsOneWrongByte(t *testing.T) {
	engine, err := kvcache.New(kvcache.Config{Role: kvcache.Decode, ID: "decode", Key: make([]byte, 32)})
	if err != nil {
		t.Fatal(err)
	}
	defer engine.Close()
	if err := engine.Start(); err != nil {
		t.Fatal(err)
	}
	cache, err := engine.Allocate(kvcache.FastDeploy(geometry, 2))
	if err != nil {
		t.Fatal(err)
	}
	for layer := range geometry.Layers {
		if err := fill(cache, "r", layer, []int{0, 1}); err != nil {
			t.Fatal(err)
		}
	}
	_, last := cache.Block(geometry.Layers-1, 1)
	if err := check(cache, "r", []int{0, 1}); err != nil {
		t.Error(err)
	}
	if check(cache, "r", []int{1, 0}) == nil || check(cache, "other", []int{0, 1}) == nil {
		t.Error("blocks in the wrong order, or of another request, pass")
	}
	if last[len(last)-1]++; check(cache, "r", []int{0, 1}) == nil {
		t.Error("a wrong byte passes")
	}
}

func tinyModel(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "model.safetensors")
	tensors := []weights.Tensor{{Name: "w", DType: transport.BF16, Shape: []int64{32, 32}, Host: make([]byte, 2048)}}
	if err := weights.WriteCheckpoint(t.Context(), path, tensors); err != nil {
		t.Fatal(err)
	}
	return path
}
