package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/muster/muster/client"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/cuda"
	"github.com/muster/muster/weights"
	"github.com/muster/muster/worker"
)

// Connect has some workers form the group through which the weights go. It returns the back end.
type Connect struct{ Members []worker.Peer }

// connect puts the source and the decoders in one NCCL group, if their GPUs are real. Prefill stays
// out of it: NCCL takes one rank for each GPU, and prefill reads the source's memory over shm.
func connect(ctx context.Context, group *client.Group, members client.Actors) error {
	if slices.ContainsFunc(group.Bundles(), func(b client.BundleInfo) bool { return b.Simulated }) {
		return nil
	}
	var request Connect
	for _, member := range members {
		request.Members = append(request.Members, worker.Peer{Role: member.Role(), Rank: member.Rank()})
	}
	backends, err := client.CallAll[string](ctx, members, request)
	if err == nil && backends[0] != "nccl" {
		fmt.Println("NCCL is not used, and the source's log says why; the weights go from GPU to GPU over links")
	}
	return err
}

// A site is where a worker keeps its tensors, and how they get there.
type site struct {
	endpoint transport.Endpoint
	ordinal  *int            // Of the worker's GPU. It is nil if that is simulated, and the tensors are on the host.
	nccl     transport.Group // It is nil unless Connect has formed one.
}

func newSite(w *worker.Worker) (s *site, err error) {
	s = new(site)
	if s.ordinal, err = w.OwnGPU(); err != nil {
		return nil, err
	} else if s.ordinal != nil {
		fmt.Printf("tensors are on %s, %s\n", w.GPUs()[0].UUID, w.GPUs()[0].Model)
	}
	worker.Handle(w, func(ctx context.Context, r Connect) (string, error) {
		group, err := w.JoinGroup(ctx, "weights", worker.WithMembers(r.Members...))
		if err != nil {
			return "", err
		}
		if group.Backend() == "nccl" {
			s.nccl = group
		}
		return group.Backend(), nil
	})
	s.endpoint, err = w.OpenEndpoint()
	return s, err
}

func (s *site) options() (opts []weights.Option) {
	if s.ordinal != nil {
		opts = append(opts, weights.OnGPU(*s.ordinal))
	}
	if s.nccl != nil {
		opts = append(opts, weights.Over(s.nccl))
	}
	return opts
}

// write copies bytes to an offset in a tensor, wherever that is.
func write(tensor transport.Memory, offset int, data []byte) error {
	if tensor.Device == nil {
		copy(tensor.Host[offset:], data)
		return nil
	}
	return cuda.Upload(*tensor.Slice(int64(offset), int64(len(data))).Device, data)
}

// read returns a tensor's bytes, wherever it is.
func read(tensor transport.Memory) ([]byte, error) {
	if tensor.Device == nil {
		return tensor.Host, nil
	}
	data := make([]byte, tensor.Size())
	return data, cuda.Download(data, *tensor.Device)
}
