package control

import (
	"github.com/muster/muster/client"
	"github.com/muster/muster/python/internal/bridge"
)

// onClient is the first argument of a client's operations.
type onClient struct {
	Client bridge.Ref[*client.Client] `json:"client"`
}

// clientOptions are what connect and local share.
type clientOptions struct {
	Namespace string `json:"namespace"`
	Notices   bool   `json:"notices"`
}

type connection struct {
	Handle    bridge.Handle `json:"handle"`
	Namespace string        `json:"namespace"`
}

func init() {
	bridge.Define("client.connect", connect)
	bridge.Define("client.nodes", func(call *bridge.Call, args onClient) (any, error) { return args.Client.Value.Nodes(call.Ctx) })
}

func (o clientOptions) with(more ...client.Option) []client.Option {
	if !o.Notices {
		more = append(more, client.WithNotices(nil))
	}
	return append(more, client.WithNamespace(o.Namespace))
}

func connect(call *bridge.Call, args struct {
	Options   clientOptions `json:"options"`
	Address   string        `json:"address"`
	Token     string        `json:"token"`
	TokenFile string        `json:"token_file"`
},
) (any, error) {
	c, err := client.Dial(call.Ctx, args.Options.with(client.WithAddress(args.Address), client.WithToken(args.Token), client.WithTokenFile(args.TokenFile))...)
	if err != nil {
		return nil, bridge.OrElse(err, bridge.Unreachable)
	}
	return connection{call.Keep(c, c.Close), c.Namespace()}, nil
}
