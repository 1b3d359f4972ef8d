//go:build linux

package transfer

import (
	"fmt"
	"testing"
	"time"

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

// sendWeights publishes the working set, and measures one call of a receiver.
func (r *rig) sendWeights(receiver *child, method string) (s sample, publishing time.Duration) {
	scramble(r.memory)
	start := time.Now()
	publication, err := weights.Publish(r.b.Context(), r.endpoint, 1, llamaTensors(r.memory))
	must(r.b, err)
	publishing = time.Since(start)
	defer publication.Close()
	return receiver.measure(len(r.memory), func() { receiver.call(method, publication.Offer(), nil) }), publishing
}

func BenchmarkWeights(b *testing.B) {
	r := newRig(b, "tcp")
	var publishing time.Duration
	r.compare(func() (s sample) {
		s, publishing = r.sendWeights(r.receiver, "Stage")
		return s
	}, []contender{{"bare", r.bare}, {"cached", r.cached}}, func(muster, bare sample) {
		r.record("x-bare-with-publish", bare.seconds/(muster.seconds+publishing.Seconds()))
	})
}

func BenchmarkFirstLoad(b *testing.B) {
	r := newRig(b, "tcp")
	var peak int64
	r.compare(func() sample {
		receiver := r.startChild()
		defer receiver.stop()
		s, _ := r.sendWeights(receiver, "Load")
		receiver.call("PeakRSS", None{}, &peak)
		return s
	}, []contender{{"bare", r.bare}, {"fresh", r.fresh}}, func(sample, sample) {
		if peak > 0 {
			r.record("extra-RSS-MiB", float64(peak-int64(len(r.memory)))/mebibyte)
		}
	})
}
