package tcp

import (
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/core"
)

// Open starts an endpoint whose links all use tcp.
func Open(config transport.Config) (transport.Endpoint, error) {
	return core.Open(config, core.Choice{TCP: true})
}
