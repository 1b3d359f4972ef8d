package kvcache

import (
	"context"

	"github.com/muster/muster/transport"
)

// Send pushes blocks whose layers are all ready, and waits until they have arrived.
// It is [Cache.Push], [Departure.WriteAll] and [Departure.Wait] in one call.
func (c *Cache) Send(ctx context.Context, request Request) (transport.Result, error) {
	d, err := c.Push(ctx, request)
	if err != nil {
		return transport.Result{}, err
	}
	_ = d.WriteAll() // It fails only with the departure, which Wait reports.
	return d.Wait(ctx)
}

// Receive is [Cache.Expect] and [Arrival.Wait] in one call.
func (c *Cache) Receive(ctx context.Context, request Request) (transport.Result, error) {
	a, err := c.Expect(ctx, request)
	if err != nil {
		return transport.Result{}, err
	}
	return a.Wait(ctx)
}
