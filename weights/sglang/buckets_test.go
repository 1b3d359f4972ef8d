package sglang

import (
	"fmt"
	"testing"

	"github.com/muster/muster/weights"
)

func TestOnlyALoneTensorOverfillsABucket(t *testing.T) {
	var tensors []weights.Tensor
	for _, size := range []int{5000, 512, 0, 512, 1, 1, 1, 1, 1, 2000, 3} {
		tensors = append(tensors, weights.Tensor{Host: make([]byte, size)})
	}
	var sizes [][]int
	for i, b := range split(tensors, 1024) {
		sizes = append(sizes, nil)
		for _, tensor := range b {
			sizes[i] = append(sizes[i], len(tensor.Host))
		}
	}
	if got, want := fmt.Sprint(sizes), "[[5000] [512 0 512] [1 1 1 1] [1] [2000] [3]]"; got != want {
		t.Errorf("got %s; want %s", got, want)
	}
}
