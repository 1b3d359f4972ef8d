package data

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/muster/muster/python/internal/bridge"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/transport/nccl"
	"github.com/muster/muster/worker"
)

func init() {
	bridge.Define("worker.join_group", joinAsWorker)
	bridge.Define("collective.join", joinThroughStore)
}

// ncclOptions converts to [nccl.Options].
type ncclOptions struct {
	GPU       *int              `json:"gpu"`
	Library   string            `json:"library"`
	Env       map[string]string `json:"env"`
	Unchecked bool              `json:"unchecked"`
}

func joinAsWorker(call *bridge.Call, args struct {
	linkOptions
	Worker  workerRef   `json:"worker"`
	Name    string      `json:"name"`
	Members []peer      `json:"members"`
	NCCL    ncclOptions `json:"nccl"`
},
) (any, error) {
	opts := []worker.GroupOption{worker.WithNCCL(nccl.Options(args.NCCL))}
	for _, opt := range args.forWorker() {
		opts = append(opts, opt)
	}
	if args.Members != nil {
		members := make([]worker.Peer, len(args.Members))
		for i, member := range args.Members {
			members[i] = worker.Peer(member)
		}
		opts = append(opts, worker.WithMembers(members...))
	}
	group, err := args.Worker.Value.JoinGroup(call.Ctx, args.Name, opts...)
	return keepGroup(call, group, err)
}

// joinThroughStore takes the key as its payload.
func joinThroughStore(call *bridge.Call, args struct {
	linkOptions
	Master     string       `json:"master"`
	Rank       int          `json:"rank"`
	Size       int          `json:"size"`
	Name       string       `json:"name"`
	Address    string       `json:"address"`
	Silence    float64      `json:"silence"`
	HostStore  bool         `json:"host_store"`
	Hosts      []string     `json:"hosts"`
	StoreAllow []string     `json:"store_allow"`
	NCCL       *ncclOptions `json:"nccl"`
},
) (any, error) {
	if slices.Contains(args.Backends, "nccl") {
		args.Backends = slices.DeleteFunc(args.Backends, func(name string) bool { return name == "nccl" })
		args.NCCL = cmp.Or(args.NCCL, new(ncclOptions))
	}
	if args.NCCL != nil && args.Encrypt {
		return nil, bridge.Invalidf("nccl cannot encrypt; leave out one of the two")
	}
	config := collective.Config{
		Master: args.Master, Rank: args.Rank, Size: args.Size, Name: args.Name, Key: call.Payload, Address: args.Address,
		HostStore: args.HostStore, Hosts: args.Hosts, Silence: bridge.Seconds(args.Silence), Options: args.auto(), Encrypt: args.Encrypt,
	}
	for _, text := range args.StoreAllow {
		network, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, bridge.Invalidf("store_allow must list networks such as 10.0.0.0/24; got %q", text)
		}
		config.StoreAllow = append(config.StoreAllow, network)
	}
	host, err := collective.Join(call.Ctx, config)
	if err != nil || args.NCCL == nil {
		return keepGroup(call, host, err)
	}
	group, err := nccl.New(call.Ctx, host, nccl.Options(*args.NCCL))
	if err != nil {
		host.Close()
	}
	return keepGroup(call, group, err)
}

func keepGroup(call *bridge.Call, group transport.Group, err error) (any, error) {
	if err != nil {
		return nil, refusedOrFailed(err)
	}
	handle := call.Keep(&processGroup{Group: group}, group.Close)
	return map[string]any{"handle": handle, "rank": group.Rank(), "size": group.Size(), "backend": group.Backend()}, nil
}
