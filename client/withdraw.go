package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

// tidy undoes something that its caller's context may have cut short.
func (c *Client) tidy(undo func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(c.life, farewell)
	defer cancel()
	return undo(ctx)
}

// withdraw undoes the request for a group or job, which has failed with cause. If the head cannot
// be told, what ends with the client still does, but anything else needs the user's command.
func (c *Client) withdraw(cause error, id string, undo func(context.Context) error, endsWithClient bool, command string) error {
	err := c.tidy(func(ctx context.Context) error {
		err := undo(ctx)
		if errors.Is(err, ErrNotFound) { // The request may still be on its way.
			if err = c.useUp(ctx, id); err == nil {
				err = undo(ctx)
			}
		}
		return err
	})
	if err != nil && !endsWithClient && !errors.Is(err, ErrNotFound) {
		return fmt.Errorf("%w; the request could not be withdrawn, and may take effect: run `%s %s` once a head is back", cause, command, id)
	}
	return cause
}

// useUp spends an id on a group that holds nothing and ends at once, unless a request has
// taken the id first. A request that comes later then counts as a repeat, and does nothing.
func (c *Client) useUp(ctx context.Context, id string) error {
	nothing := c.record(placement.Request{Bundles: []placement.Resources{{"withdrawn-request": 1}}})
	// It has a session of its own, whose lease nobody holds. So it ends even if the second call fails.
	_, err := ask(ctx, c, pb.HeadClient.CreateGroup, &pb.Entry_CreateGroup{Id: id, Request: nothing, Owner: &pb.Owner{Session: id}})
	if err == nil {
		_, err = ask(ctx, c, pb.HeadClient.EndSession, &pb.Ref{Key: id})
	}
	return err
}
