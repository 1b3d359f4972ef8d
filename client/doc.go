// Package client reserves resources on a Muster cluster, and runs work in them.
//
// A driver reserves a group, spawns actors into its bundles, and calls them:
//
//	c, err := client.Dial(ctx)
//	defer c.Close()
//	group, err := c.Reserve(ctx, placement.Request{
//		Strategy: placement.StrictSpread,
//		Bundles:  placement.Repeat(4, placement.Resources{"GPU": 1, "CPU": 8}),
//	})
//	decoders, err := group.Spawn(ctx, "decoder") // One for each bundle; see package worker.
//	loaded, err := client.CallAll[Loaded](ctx, decoders, Load{Version: 3})
//
// Or it submits a job, whose roles run commands:
//
//	job, err := c.Submit(ctx, spec)
//	err = job.Wait(ctx)
//
// Whatever needs the head finds the leader by itself, and waits through an
// election or an outage until its context ends. A repeated request takes effect
// once. Calls go straight to the actors, and need no head. Whatever waits for
// more than a second says why; see [WithNotices].
//
// Everything here is safe for concurrent use.
package client
