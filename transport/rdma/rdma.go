package rdma

import (
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/rdmabackend"
)

// Open starts an endpoint whose links all use rdma. It never falls back: where
// the machine cannot use rdma, the error matches [errors.ErrUnsupported] and
// names the cause and the cure.
func Open(config transport.Config, options Options) (transport.Endpoint, error) {
	return rdmabackend.Open(config, rdmabackend.Options(options))
}
