package control

import (
	"context"
	"iter"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/python/internal/bridge"
)

func init() { bridge.Define("client.events", readEvents) }

func readEvents(call *bridge.Call, args struct {
	onClient
	Job    string    `json:"job"`
	Group  string    `json:"group"`
	Node   string    `json:"node"`
	Since  time.Time `json:"since"`
	After  uint64    `json:"after"`
	Last   int       `json:"last"`
	Follow bool      `json:"follow"`
},
) (any, error) {
	events := args.Client.Value.Events
	if args.Follow {
		events = args.Client.Value.FollowEvents
	}
	filter := client.EventFilter{Job: args.Job, Group: args.Group, Node: args.Node, Since: args.Since, After: args.After, Last: args.Last}
	return bridge.Stream(call, func(ctx context.Context) iter.Seq2[client.Event, error] { return events(ctx, filter) }), nil
}
