package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/internal/cli"
)

const drainHelp = `Place nothing new on a node, and wait until the work that is there has ended.

With --deadline, the bundles that are still there after that time move: their workers get
SIGTERM, and spend no restart. The head does that, even if this command has been interrupted.
The node drains until 'muster node resume', whatever restarts meanwhile.`

func (a *app) nodeCommand() *cobra.Command {
	var deadline cli.Duration
	var detach bool
	drain := &cobra.Command{Use: "drain NAME", Short: "Empty a node, and keep new work off it", Long: drainHelp, Args: cli.Args("NAME")}
	drain.RunE = a.action(func(ctx context.Context, c *client.Client, args []string) error {
		var options []client.DrainOption
		if drain.Flags().Changed("deadline") {
			options = append(options, client.WithDeadline(time.Duration(deadline)))
		}
		name, state := args[0], "draining"
		if err := c.Drain(ctx, name, options...); err != nil {
			return err
		}
		if !detach {
			if err := c.WaitDrained(ctx, name); ctx.Err() != nil && err != nil {
				return fmt.Errorf("%w; it goes on draining, until `muster node resume %s`", err, name)
			} else if err != nil {
				return err
			}
			state = "drained"
		}
		_, err := fmt.Fprintf(a.out(), "node %s is %s, and gets no new work until `muster node resume %[1]s`\n", name, state)
		return err
	})
	drain.Flags().Var(&deadline, "deadline", "move what is left after this long, such as 10m; 0 moves it now (default: never, or as an earlier drain said)")
	drain.Flags().BoolVar(&detach, "detach", false, "begin the drain, and do not wait")

	command := &cobra.Command{Use: "node", Short: "Take a node out of service, or put it back"}
	command.AddCommand(drain, &cobra.Command{
		Use: "resume NAME", Short: "Let a draining node have work again", Args: cli.Args("NAME"),
		RunE: a.action(func(ctx context.Context, c *client.Client, args []string) error { return c.Resume(ctx, args[0]) }),
	})
	return command
}
