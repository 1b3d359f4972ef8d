package rdma

import (
	"go.uber.org/zap"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/core"
	"github.com/muster/muster/transport/internal/rdmabackend"
)

func init() {
	rdmabackend.New = func(options any, automatic bool, log *zap.Logger) (core.Backend, error) {
		b, err := newBackend(options.(Options), automatic, log)
		if err != nil {
			return nil, err
		}
		return b, nil
	}
}

// Open starts an endpoint whose links all use rdma. It never falls back: where
// the machine cannot use rdma, the error matches [errors.ErrUnsupported] and
// names the cause and the cure.
func Open(config transport.Config, options Options) (transport.Endpoint, error) {
	b, err := newBackend(options, false, config.Logger)
	if err != nil {
		return nil, core.Refuse(config, core.Choice{}, err)
	}
	return core.Open(config, core.Choice{Backends: []core.Backend{b}})
}
