package control

import (
	"errors"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/local"
	"github.com/muster/muster/python/internal/bridge"
)

// flagsAsSettings covers the refusals of the node's own program.
var flagsAsSettings = bridge.NewRespelling(
	"--name: ", "", "--memory: ", "", "--memory", "memory", "--cpus", "cpus", "--resource ", "resources ", "--label ", "labels ",
	"--simulate-gpus", "simulated_gpus", "--simulate-machine", "simulated_machine", "that flag", "that",
)

func init() { bridge.Define("client.local", startLocal) }

func startLocal(call *bridge.Call, args struct {
	Options  clientOptions `json:"options"`
	Binaries string        `json:"binaries"`
	Nodes    []local.Node  `json:"nodes"`
},
) (any, error) {
	cluster, err := local.Start(call.Ctx, args.Binaries, args.Nodes)
	if err != nil {
		return nil, flagsAsSettings.Of(err)
	}
	c, err := client.Dial(call.Ctx, args.Options.with(client.WithAddress(cluster.Address), client.WithToken(cluster.Token))...)
	if err != nil {
		cluster.Stop()
		return nil, err
	}
	handle := call.Keep(c, func() error {
		defer cluster.Stop()
		if err := c.Close(); !errors.Is(err, client.ErrUnreachable) { // Without its head, there is nothing left to release.
			return err
		}
		return nil
	})
	return struct {
		connection
		*local.Cluster
	}{connection{handle, c.Namespace()}, cluster}, nil
}
