package data

import (
	"github.com/muster/muster/python/internal/bridge"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/auto"
	"github.com/muster/muster/transport/rdma"
	"github.com/muster/muster/transport/shm"
	"github.com/muster/muster/worker"
)

func init() {
	bridge.Define("endpoint.open", openEndpoint)
	bridge.DefineQuick("endpoint.address", func(_ *bridge.Call, args struct{ Endpoint endpointRef }) (any, error) {
		return address(args.Endpoint.Value.Address()), nil
	})
}

type endpointRef = bridge.Ref[transport.Endpoint]

// An address converts to and from a [transport.Address].
type address struct {
	HostPort   string `json:"host_port"`
	Name       string `json:"name"`
	Generation uint64 `json:"generation"`
	Via        string `json:"via"`
}

// linkOptions are the arguments of all that opens an endpoint.
type linkOptions struct {
	Backends         []string `json:"backends"`
	Encrypt          bool     `json:"encrypt"`
	AcrossNamespaces bool     `json:"across_namespaces"`
	RDMA             struct {
		NICs           []string `json:"nics"`
		GPU            *int     `json:"gpu"`
		GIDIndex       *int     `json:"gid_index"`
		MTU            int      `json:"mtu"`
		ServiceLevel   int      `json:"service_level"`
		TrafficClass   int      `json:"traffic_class"`
		AckTimeout     int      `json:"ack_timeout"`
		QueuePairs     int      `json:"queue_pairs"`
		StrictOrdering bool     `json:"strict_ordering"`
		StageGPU       bool     `json:"stage_gpu"`
		Flush          bool     `json:"flush"`
	} `json:"rdma"`
}

func (o linkOptions) auto() auto.Options {
	r := o.RDMA
	return auto.Options{Backends: o.Backends, SHM: shm.Options{AcrossNamespaces: o.AcrossNamespaces}, RDMA: rdma.Options{
		NICs: r.NICs, GPU: r.GPU, GIDIndex: r.GIDIndex, MTU: r.MTU, ServiceLevel: r.ServiceLevel, TrafficClass: r.TrafficClass,
		AckTimeout: r.AckTimeout, QueuePairs: r.QueuePairs, StrictOrdering: r.StrictOrdering, StageGPU: r.StageGPU, Flush: r.Flush,
	}}
}

func (o linkOptions) forWorker() []worker.EndpointOption {
	chosen := o.auto()
	opts := []worker.EndpointOption{worker.WithBackends(chosen.Backends...), worker.WithSHM(chosen.SHM), worker.WithRDMA(chosen.RDMA)}
	if o.Encrypt {
		opts = append(opts, worker.Encrypted())
	}
	return opts
}

// openEndpoint takes the key as its payload.
func openEndpoint(call *bridge.Call, args struct {
	linkOptions
	Listen    string  `json:"listen"`
	Advertise string  `json:"advertise"`
	Name      string  `json:"name"`
	Silence   float64 `json:"silence"`
},
) (any, error) {
	endpoint, err := auto.Open(transport.Config{
		Listen: args.Listen, Advertise: args.Advertise, Name: args.Name, Key: call.Payload, Encrypt: args.Encrypt, Silence: bridge.Seconds(args.Silence),
	}, args.auto())
	return keepEndpoint(call, endpoint, err)
}

func keepEndpoint(call *bridge.Call, endpoint transport.Endpoint, err error) (any, error) {
	if err != nil {
		return nil, bridge.OrElse(err, bridge.Invalid)
	}
	headroom()
	return map[string]any{"handle": call.Keep(endpoint, endpoint.Close), "backends": endpoint.Backends()}, nil
}
