package worker

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/internal/machine/ports"
	"github.com/muster/muster/internal/observe/logging"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/auto"
	"github.com/muster/muster/transport/rdma"
	"github.com/muster/muster/transport/shm"
)

// An EndpointOption configures [Worker.OpenEndpoint], or the endpoint of [Worker.JoinGroup].
type EndpointOption func(*endpointOptions)

type endpointOptions struct {
	auto.Options
	encrypt bool
}

// WithBackends names the back ends that the endpoint may use, out of "shm", "rdma"
// and "tcp". One that the node lacks is then an error. It overrides MUSTER_BACKENDS.
// For [Worker.JoinGroup] it may also name "nccl"; a list without that keeps the group on the host.
func WithBackends(names ...string) EndpointOption {
	return func(o *endpointOptions) { o.Backends = names }
}

// WithRDMA configures the rdma back end. Unless the options say otherwise, the
// nearest NICs and the compute capability are what the node found for the worker's GPUs.
func WithRDMA(options rdma.Options) EndpointOption {
	return func(o *endpointOptions) { o.RDMA = options }
}

// WithSHM configures the shm back end.
func WithSHM(options shm.Options) EndpointOption { return func(o *endpointOptions) { o.SHM = options } }

// Encrypted encrypts the bulk data on the endpoint's links. Without it, they are only
// authenticated. It rules out rdma, but not shm, whose bytes never leave the machine.
func Encrypted() EndpointOption { return func(o *endpointOptions) { o.encrypt = true } }

// OpenEndpoint opens an endpoint on the node's data interface, for the weights
// and kvcache engines. Any worker of the cluster can link to it, over the best back
// end that both have. The worker owns it: it closes, with its engines, when the worker stops.
func (w *Worker) OpenEndpoint(opts ...EndpointOption) (transport.Endpoint, error) {
	var o endpointOptions
	for _, opt := range opts {
		opt(&o)
	}
	endpoint, err := w.openEndpoint(o)
	if err != nil {
		return nil, err
	}
	if err := w.OnStop(endpoint.Close); err != nil {
		return nil, err
	}
	return endpoint, nil
}

// openEndpoint returns one that is the caller's to close.
func (w *Worker) openEndpoint(o endpointOptions) (transport.Endpoint, error) {
	o.RDMA = w.completeRDMA(o.RDMA)
	listener, err := ports.Listen(w.identity.DataListenHost, w.ports())
	if err != nil {
		return nil, fmt.Errorf("open an endpoint: %w", err)
	}
	config := transport.Config{
		Listener: listener, Advertise: advertised(w.identity.DataAdvertiseHost, listener),
		Name: w.String(), Key: w.keys.Data(), Encrypt: o.encrypt, Logger: logging.Warnings(),
		// Half of the cluster's link time-out, but never less than an endpoint's default.
		Silence: max(time.Duration(w.identity.LinkMs)*time.Millisecond/2, 5*time.Second),
	}
	if w.setting.Listening != nil { // A test cluster's faults then act on the endpoint's links.
		w.setting.Listening(config.Advertise)
		config.Dial = w.setting.Network.Dial
	}
	endpoint, err := auto.Open(config, o.Options)
	w.measure(endpoint)
	return endpoint, err
}

func (w *Worker) completeRDMA(o rdma.Options) rdma.Options {
	if len(o.Nearest) == 0 && o.GPU == nil {
		o.Nearest = w.NICs()
	}
	// One answer for GPUs that differ would leave the older unflushed, so CUDA is then asked about each.
	gpus := w.identity.Gpus
	if len(gpus) > 0 && !slices.ContainsFunc(gpus, func(g *pb.Gpu) bool { return g.Simulated || g.ComputeCapability != gpus[0].ComputeCapability }) {
		o.ComputeCapability = cmp.Or(o.ComputeCapability, gpus[0].ComputeCapability)
	}
	return o
}

func portOf(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

func advertised(host string, listener net.Listener) string {
	return net.JoinHostPort(host, strconv.Itoa(portOf(listener)))
}
