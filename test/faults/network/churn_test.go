//go:build faults

package network

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/testkit/judge/history"
	"github.com/muster/muster/placement"
)

// patience is how long a churner waits for an answer. Some faults last longer, so some outcomes are unknown.
const patience = 8 * time.Second

// A churner is one of several clients that make and remove groups and jobs, and contend for their names.
type churner struct {
	*site
	client  *client.Client
	history *history.History
	random  *rand.Rand
	names   int
	count   func(work string)
}

func (c *churner) name(kind string) string { return fmt.Sprint(kind, c.random.IntN(c.names)) }

// group releases what it makes at any stage: at once, when it is placed, or with workers on its GPUs.
func (c *churner) group() {
	request := placement.Request{
		Name:     c.name("group"),
		Strategy: []placement.Strategy{placement.Pack, placement.Spread, placement.StrictSpread}[c.random.IntN(3)],
		Bundles:  placement.Repeat(1+c.random.IntN(3), placement.Resources{"GPU": 1}),
	}
	stage := c.random.IntN(3)
	_ = c.within(patience, "making a group", func(ctx context.Context) error {
		group, err := c.history.Create(ctx, c.client, request)
		if err != nil || stage == 0 {
			return err
		}
		if err := group.Wait(ctx); err != nil {
			return err
		}
		if c.count("groups"); stage == 2 {
			_, err = group.Spawn(ctx, "tenant", client.WithBinary(c.program), client.InBundles(0))
		}
		return err
	})
	c.insist("releasing a group", func(ctx context.Context) error {
		group, _, err := c.history.Group(ctx, c.client, request.Name)
		if err != nil {
			return err
		}
		return c.history.Release(ctx, request.Name, group)
	})
}

func (c *churner) job() {
	spec := c.tenants(c.name("job"), 1+c.random.IntN(2))
	_ = c.within(patience, "running a job", func(ctx context.Context) error {
		j, err := c.history.Submit(ctx, c.client, spec)
		if err != nil {
			return err
		}
		for info, err := range j.Watch(ctx) {
			if err != nil {
				return err
			} else if len(info.Endpoints()) == spec.Roles[0].Workers {
				c.count("jobs")
				break
			}
		}
		return nil
	})
	c.insist("stopping a job", func(ctx context.Context) error {
		j, _, err := c.history.Job(ctx, c.client, spec.Name)
		if err != nil {
			return err
		}
		return c.history.Stop(ctx, j)
	})
}

// insist repeats a removal until it is done, so that the GPUs never fill up with what was forgotten.
func (c *churner) insist(what string, remove func(context.Context) error) {
	for c.Ctx.Err() == nil && !c.Failed() {
		switch err := c.within(patience, what, remove); {
		case err == nil, errors.Is(err, client.ErrNotFound):
			return
		case !errors.Is(err, context.DeadlineExceeded):
			c.Errorf("%s: %v", what, err)
		}
	}
}

// keep makes a group that nobody removes, and returns its name.
func (c *churner) keep(number int) string {
	request := placement.Request{Name: fmt.Sprint("kept", number), Bundles: []placement.Resources{{"CPU": 0.001}}}
	_ = c.within(patience, "making a group", func(ctx context.Context) error {
		_, err := c.history.Create(ctx, c.client, request)
		return err
	})
	return request.Name
}
