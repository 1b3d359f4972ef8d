// Package rdmabackend is the machinery of transport/rdma.
package rdmabackend

import (
	"go.uber.org/zap"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/core"
)

// Options is rdma.Options.
type Options struct {
	NICs, Nearest                                           []string
	GPU, GIDIndex                                           *int
	MTU, ServiceLevel, TrafficClass, AckTimeout, QueuePairs int
	StrictOrdering, StageGPU                                bool
	ComputeCapability                                       string
	Flush                                                   bool
}

// New returns the back end. Automatic says that nobody asked for rdma by name, so that it
// declines where it would serve badly. The log may be nil.
//
// An error that matches [errors.ErrUnsupported] says why this machine cannot use
// rdma. Any other is a mistake in the options or the environment.
func New(options Options, automatic bool, log *zap.Logger) (core.Backend, error) {
	b, err := newBackend(options, automatic, log)
	if err != nil {
		return nil, err
	}
	return b, nil
}

// Open is rdma.Open.
func Open(config transport.Config, options Options) (transport.Endpoint, error) {
	b, err := New(options, false, config.Logger)
	if err != nil {
		return nil, core.Refuse(config, core.Choice{}, err)
	}
	return core.Open(config, core.Choice{Backends: []core.Backend{b}})
}
