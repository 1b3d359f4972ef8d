package shm

import (
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/core"
	"github.com/muster/muster/transport/internal/shmbackend"
)

// Options configure the back end. The zero value suits most.
type Options struct {
	// AcrossNamespaces, if both ends set it, joins processes in different network
	// namespaces, such as two containers. By default those count as two machines.
	AcrossNamespaces bool

	_ [0]func() // Not comparable, so that it can gain any field.
}

// Open starts an endpoint whose links all use shm. One that cannot is an error;
// package auto moves on to the next back end instead.
func Open(config transport.Config, options Options) (transport.Endpoint, error) {
	backend, err := shmbackend.New(shmbackend.Options{AcrossNamespaces: options.AcrossNamespaces})
	if err != nil {
		return nil, core.Refuse(config, core.Choice{}, err)
	}
	return core.Open(config, core.Choice{Backends: []core.Backend{backend}})
}
