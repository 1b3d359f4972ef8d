package data

import (
	"errors"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/python/internal/bridge"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/worker"
)

type engineRef = bridge.Ref[*kvcache.Engine]

func init() {
	bridge.Define("kvcache.start", startEngine)
	bridge.DefineQuick("kvcache.engine", func(_ *bridge.Call, args struct{ Engine engineRef }) (any, error) {
		return map[string]any{"role": args.Engine.Value.Role(), "peer": describeCachePeer(args.Engine.Value.Self())}, nil
	})
	bridge.DefineQuick("kvcache.peer_id", func(_ *bridge.Call, args struct {
		Worker workerRef
		Peer   peer
	},
	) (any, error) {
		return args.Worker.Value.CachePeers(worker.Peer(args.Peer))[0].ID, nil
	})
	bridge.Define("kvcache.switch_role", switchRole)
	bridge.Define("kvcache.link", func(call *bridge.Call, args struct {
		Engine engineRef
		Peers  cachePeers
	},
	) (any, error) {
		statuses, err := args.Engine.Value.Link(call.Ctx, args.Peers.value()...)
		return describeLinks(statuses), cacheError(err, bridge.Invalid)
	})
	bridge.Define("kvcache.unlink", func(call *bridge.Call, args struct {
		Engine engineRef
		IDs    []string
	},
	) (any, error) {
		_, err := args.Engine.Value.Unlink(call.Ctx, args.IDs...)
		return nil, cacheError(err, bridge.Invalid)
	})
	bridge.DefineQuick("kvcache.links", func(_ *bridge.Call, args struct{ Engine engineRef }) (any, error) {
		return describeLinks(args.Engine.Value.Links()), nil
	})
	bridge.DefineQuick("kvcache.find", findCache)
	bridge.Define("kvcache.find_on", findCacheOn)
}

type cachePeer struct {
	ID        string    `json:"id"`
	Addresses []address `json:"addresses"`
}

func (p cachePeer) value() kvcache.Peer {
	converted := kvcache.Peer{ID: p.ID}
	for _, a := range p.Addresses {
		converted.Addresses = append(converted.Addresses, transport.Address(a))
	}
	return converted
}

func describeCachePeer(p kvcache.Peer) cachePeer {
	described := cachePeer{ID: p.ID, Addresses: []address{}}
	for _, a := range p.Addresses {
		described.Addresses = append(described.Addresses, address(a))
	}
	return described
}

type cachePeers []cachePeer

func (peers cachePeers) value() []kvcache.Peer {
	converted := make([]kvcache.Peer, len(peers))
	for i, p := range peers {
		converted[i] = p.value()
	}
	return converted
}

func describeLinks(statuses []kvcache.LinkStatus) []map[string]any {
	described := make([]map[string]any, len(statuses))
	for i, s := range statuses {
		described[i] = map[string]any{"id": s.ID, "address": address(s.Address), "backend": s.Backend, "notes": s.Notes}
	}
	return described
}

func startEngine(call *bridge.Call, args struct {
	Role     kvcache.Role `json:"role"`
	ID       string       `json:"id"`
	Endpoint endpointRef  `json:"endpoint"`
	Worker   workerRef    `json:"worker"`
},
) (_ any, err error) {
	var engine *kvcache.Engine
	config := kvcache.Config{Role: args.Role, ID: args.ID, Endpoint: args.Endpoint.Value}
	if w := args.Worker.Value; w != nil {
		engine, err = w.StartCache(call.Ctx, config)
	} else if engine, err = kvcache.New(config); err == nil {
		err = engine.Start()
	}
	if err != nil {
		return nil, bridge.OrElse(err, bridge.Invalid)
	}
	return call.Keep(engine, engine.Close), nil
}

func switchRole(_ *bridge.Call, args struct {
	Engine engineRef    `json:"engine"`
	Role   kvcache.Role `json:"role"`
	Listen *string      `json:"listen"`
},
) (any, error) {
	var opts []kvcache.SwitchOption
	if args.Listen != nil {
		opts = append(opts, kvcache.WithListen(*args.Listen))
	}
	return nil, bridge.OrElse(args.Engine.Value.SwitchRole(args.Role, opts...), bridge.Invalid)
}

func findCache(_ *bridge.Call, args struct {
	Engine engineRef `json:"engine"`
	Key    string    `json:"key"`
},
) (any, error) {
	cache, err := args.Engine.Value.Find(args.Key)
	if err != nil {
		return nil, err
	}
	return cache.ID(), nil
}

func findCacheOn(call *bridge.Call, args struct {
	Engine engineRef `json:"engine"`
	Peer   cachePeer `json:"peer"`
	Key    string    `json:"key"`
},
) (any, error) {
	_, layout, err := args.Engine.Value.FindOn(call.Ctx, args.Peer.value(), args.Key)
	return describeLayout(layout), cacheError(err, bridge.Invalid)
}

// cacheError keeps CancelledError for what this process has asked for. A peer that gives up is a failed transfer.
func cacheError(err error, otherwise bridge.Kind) error {
	if _, ofPeer := errors.AsType[*transport.PeerError](err); !ofPeer {
		return bridge.OrElse(err, otherwise)
	}
	if errors.Is(err, kvcache.ErrCanceled) {
		return &bridge.Error{Err: err, Kind: bridge.Transfer, Code: "peer_cancelled"}
	}
	return bridge.OrElse(err, bridge.Transfer)
}
