package worker

import (
	"fmt"
	"net"
	"strconv"

	"github.com/muster/muster/internal/ports"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/tcp"
)

// An EndpointOption configures [Worker.OpenEndpoint].
type EndpointOption func(*endpointOptions)

type endpointOptions struct{ encrypt bool }

// Encrypted encrypts the bulk data on the endpoint's links. Without it, they are only authenticated.
func Encrypted() EndpointOption { return func(o *endpointOptions) { o.encrypt = true } }

// OpenEndpoint opens an endpoint on the node's data interface, for the weights
// and kvcache engines. Any worker of the cluster can link to it. The worker owns
// it: it closes, with its engines, when the worker stops.
func (w *Worker) OpenEndpoint(opts ...EndpointOption) (transport.Endpoint, error) {
	var o endpointOptions
	for _, opt := range opts {
		opt(&o)
	}
	listener, err := ports.Listen(w.identity.DataListenHost, w.ports())
	if err != nil {
		return nil, fmt.Errorf("open an endpoint: %w", err)
	}
	endpoint, err := tcp.Open(transport.Config{
		Listener: listener, Advertise: advertised(w.identity.DataAdvertiseHost, listener),
		Name: w.String(), Key: w.keys.Data(), Encrypt: o.encrypt,
	})
	if err != nil {
		return nil, err
	}
	if err := w.OnStop(endpoint.Close); err != nil {
		return nil, err
	}
	return endpoint, nil
}

func portOf(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

func advertised(host string, listener net.Listener) string {
	return net.JoinHostPort(host, strconv.Itoa(portOf(listener)))
}
