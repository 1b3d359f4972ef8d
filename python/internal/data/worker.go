package data

import (
	"github.com/muster/muster/python/internal/bridge"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/worker"
)

func init() {
	bridge.Define("worker.attach", attachWorker)
	bridge.Define("worker.open_endpoint", openWorkerEndpoint)
	bridge.Define("worker.publish", publishAddress)
	bridge.Define("worker.find", findAddress)
}

type workerRef = bridge.Ref[*worker.Worker]

// A peer converts to and from a [worker.Peer].
type peer struct {
	Role     string `json:"role"`
	Instance int    `json:"instance"`
	Rank     int    `json:"rank"`
}

func attachWorker(call *bridge.Call, _ struct{}) (any, error) {
	w, err := worker.Attach(call.Ctx)
	if err != nil {
		return nil, err
	}
	var gpus []map[string]any
	for _, gpu := range w.GPUs() {
		gpus = append(gpus, map[string]any{"index": gpu.Index, "uuid": gpu.UUID, "model": gpu.Model, "memory": gpu.Memory, "simulated": gpu.Simulated})
	}
	accelerator, devices := w.Devices()
	return map[string]any{
		"handle": call.Keep(w, w.Close), "name": w.String(), "peer": peer(w.Self()),
		"role": w.Role(), "instance": w.Instance(), "rank": w.Rank(), "world_size": w.WorldSize(), "bundle": w.Bundle(), "node": w.Node(),
		"generation": w.Generation(), "gpus": gpus, "accelerator": accelerator, "devices": devices, "nics": w.NICs(),
	}, nil
}

func openWorkerEndpoint(call *bridge.Call, args struct {
	linkOptions
	Worker workerRef `json:"worker"`
},
) (any, error) {
	endpoint, err := args.Worker.Value.OpenEndpoint(args.forWorker()...)
	return keepEndpoint(call, endpoint, err)
}

func publishAddress(call *bridge.Call, args struct {
	Worker  workerRef `json:"worker"`
	Name    string    `json:"name"`
	Address address   `json:"address"`
},
) (any, error) {
	withdraw, err := args.Worker.Value.Publish(call.Ctx, args.Name, transport.Address(args.Address))
	if err != nil {
		return nil, bridge.OrElse(err, bridge.Invalid)
	}
	return call.Keep(nil, func() error { withdraw(); return nil }), nil
}

func findAddress(call *bridge.Call, args struct {
	Worker workerRef `json:"worker"`
	Peer   peer      `json:"peer"`
	Name   string    `json:"name"`
},
) (any, error) {
	found, err := args.Worker.Value.Find(call.Ctx, worker.Peer(args.Peer), args.Name)
	return address(found), err
}
