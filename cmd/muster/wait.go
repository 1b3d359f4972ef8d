package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/client"
)

// confirmation is how long a group that has found a place is given for its nodes to confirm it, whatever --wait says.
const confirmation = 30 * time.Second

// awaitPlace gives a group some time to be placed, and returns how it then stands.
func awaitPlace(ctx context.Context, group *client.Group, wait time.Duration) (info client.GroupInfo, err error) {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if err := group.Wait(waiting); err != nil && waiting.Err() == nil {
		return info, err
	}
	confirming, cancel := context.WithTimeout(ctx, confirmation)
	defer cancel()
	for latest, err := range group.Watch(confirming) {
		if err != nil && (info.ID == "" || ctx.Err() != nil || confirming.Err() == nil) {
			return info, err
		} else if err != nil {
			break
		}
		if info = latest; info.State == client.GroupRemoved {
			return info, fmt.Errorf("the group was %w: %s", client.ErrRemoved, info.Reason)
		} else if info.State == client.GroupCreated && !info.Growing || !hasPlace(info) {
			break
		}
	}
	return info, nil
}

// awaitJobPlace is awaitPlace for a job. One that has already ended is no longer pending.
func awaitJobPlace(ctx context.Context, c *client.Client, job *client.Job, wait time.Duration) (client.JobInfo, error) {
	group, err := c.Group(ctx, job.ID())
	if err == nil {
		_, err = awaitPlace(ctx, group, wait)
	}
	if err != nil && !errors.Is(err, client.ErrRemoved) {
		return client.JobInfo{}, err
	}
	return job.Info(ctx)
}
