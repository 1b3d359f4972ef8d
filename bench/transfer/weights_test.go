//go:build linux

package transfer

import (
	"fmt"
	"testing"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
)

// llamaTensors cuts memory into the tensors of Llama-3-8B's layers. The last is cut short.
func llamaTensors(memory []byte) (tensors []weights.Tensor) {
	const hidden, rowSize = 4096, 2 * 4096
	rows := []int{1, 4096, 1024, 1024, 4096, 1, 14336, 14336, 14336}
	for i := 0; len(memory) > 0; i++ {
		n := min(rows[i%len(rows)], len(memory)/rowSize)
		tensors = append(tensors, weights.Tensor{
			Name:  fmt.Sprintf("layers.%d.%d", i/len(rows), i%len(rows)),
			DType: transport.BF16, Shape: []int64{int64(n), hidden}, Data: memory[:n*rowSize],
		})
		memory = memory[n*rowSize:]
	}
	return tensors
}

func BenchmarkFirstLoad(b *testing.B) {
	r := newRig(b, "tcp")
	r.compare(func() sample {
		receiver := r.startChild()
		defer receiver.stop()
		scramble(r.memory)
		publication, err := weights.Publish(b.Context(), r.endpoint, 1, llamaTensors(r.memory))
		must(b, err)
		defer publication.Close()
		var loaded weights.Result
		s := receiver.measure(len(r.memory), func() { receiver.call("Load", publication.Offer(), &loaded) })
		if loaded.Backend != "tcp" || loaded.Bytes != int64(len(r.memory)) {
			b.Fatalf("loaded %v, and not every byte over tcp", loaded)
		}
		return s
	}, []contender{{"bare", r.bare}, {"fresh", r.fresh}}, func(sample, sample) {})
}
