package rdma

import (
	"go.uber.org/zap"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/core"
	"github.com/muster/muster/transport/internal/rdmabackend"
)

func init() {
	rdmabackend.New = func(options any, automatic bool, log *zap.Logger) (core.Backend, error) {
		return newBackend(options.(Options), automatic, log)
	}
}

// Open starts an endpoint whose links all use rdma. It never falls back: where
// the machine cannot use rdma, the error matches [errors.ErrUnsupported] and
// names the cause and the cure.
func Open(config transport.Config, options Options) (transport.Endpoint, error) {
	b, err := newBackend(options, false, config.Logger)
	if err != nil {
		if config.Listener != nil {
			config.Listener.Close()
		}
		return nil, err
	}
	return core.Open(config, core.Choice{Backends: []core.Backend{b}})
}
