package control

import (
	"context"
	"iter"

	"github.com/muster/muster/client"
	"github.com/muster/muster/python/internal/bridge"
)

// logged is a group or a job.
type logged interface {
	Logs(context.Context) iter.Seq2[client.Line, error]
	FollowLogs(context.Context) iter.Seq2[client.Line, error]
}

func init() { bridge.Define("logs.read", readLogs) }

func readLogs(call *bridge.Call, args struct {
	Of     bridge.Ref[logged] `json:"of"`
	Follow bool               `json:"follow"`
},
) (any, error) {
	if args.Follow {
		return bridge.Stream(call, args.Of.Value.FollowLogs), nil
	}
	return bridge.Stream(call, args.Of.Value.Logs), nil
}
