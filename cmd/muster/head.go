package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/internal/cli"
)

const headAddHelp = `Add a head to the running cluster, and wait until it has caught up and votes.

Start it first, on an empty folder and with the cluster's token:

  muster-head --standby --listen ADDR --data-dir DIR`

const headRemoveHelp = `Remove a head from the running cluster, whether or not it runs. The leader first hands over.

It is refused if most of the remaining heads would not answer. The head's process stays idle until it is stopped.`

func (a *app) headCommand() *cobra.Command {
	command := &cobra.Command{Use: "head", Short: "List, add and remove heads"}
	command.AddCommand(a.withJSON(&cobra.Command{
		Use: "list", Short: "List the heads, as the leader sees them", Args: cli.Args(),
		RunE: a.action(func(ctx context.Context, c *client.Client, _ []string) error { return a.listHeads(ctx, c) }),
	}), a.withJSON(&cobra.Command{
		Use: "add ADDR", Short: "Add a head that was started with --standby", Long: headAddHelp, Args: cli.Args("ADDR"),
		RunE: a.action(func(ctx context.Context, c *client.Client, args []string) error {
			if err := c.AddHead(ctx, args[0]); ctx.Err() != nil && err != nil {
				return fmt.Errorf("%w; it may go on joining, until `muster head remove %s`", err, args[0])
			} else if err != nil {
				return err
			}
			return a.listHeads(ctx, c)
		}),
	}), a.withJSON(&cobra.Command{
		Use: "remove ADDR", Short: "Remove a head", Long: headRemoveHelp, Args: cli.Args("ADDR"),
		RunE: a.action(func(ctx context.Context, c *client.Client, args []string) error {
			if err := c.RemoveHead(ctx, args[0]); err != nil {
				return err
			}
			a.notice(fmt.Sprintf("head %s is removed: stop its process, and take it out of MUSTER_ADDRESS and --join", args[0]))
			return a.listHeads(ctx, c)
		}),
	}))
	return command
}

func (a *app) listHeads(ctx context.Context, c *client.Client) error {
	heads, err := c.Heads(ctx)
	if err != nil {
		return err
	}
	voters, up := 0, 0
	for _, head := range heads {
		if head.Votes {
			if voters++; head.State != client.HeadDown {
				up++
			}
		}
	}
	if voters > 1 && up == voters/2+1 {
		a.notice(fmt.Sprintf("%d of %d heads answer, so the loss of one more leaves the cluster without a leader", up, voters))
	}
	return a.print(heads, func(t *table) {
		t.row("ADDRESS", "STATE", "INDEX", "VERSION", "TIMEOUTS", "NOTE")
		for _, head := range heads {
			t.row(head.Address, head.State, head.Index, head.Version, head.Timeouts, head.Reason)
		}
	})
}
