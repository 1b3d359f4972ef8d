package grouptest

import (
	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/cuda/cudatest"
	"github.com/muster/muster/transport"
)

// after has each rank's input written by device work that is held up until all ranks have begun the call.
func after(r *rank) {
	for _, specs := range [][]spec{{{transport.F32, 100}}, {{transport.F32, large / 4}}} {
		r.allReduce(specs, transport.Sum) // What a first call sets up may wait for the whole GPU.
		input, t := r.inputs(specs, r.Rank())[0], r.inputs(specs, -1)[0]
		stream, err := r.gpu.NewStream()
		r.must(err)
		release := cudatest.Hold(r.t, stream.After())
		r.must(stream.Copy([]cuda.Copy{{To: t.Device.Pointer, From: input.Device.Pointer, Size: t.Size()}}))
		t.After = stream.After()

		reduced := make(chan error, 1)
		go func() { reduced <- r.AllReduce(r.ctx, transport.Sum, t) }()
		for range 20 { // Time enough for a call that does not wait to read the old bytes.
			r.sync()
		}
		release()
		r.must(<-reduced)
		r.wantReduced("all-reduce after a stream", specs, []transport.Tensor{t}, transport.Sum)
		stream.Close()
	}
}
