package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/internal/ledger"
)

func (a *app) groupCommand() *cobra.Command {
	group := &cobra.Command{Use: "group", Short: "Reserve, inspect, resize and release placement groups"}
	var all, follow bool
	list := a.withJSON(&cobra.Command{
		Use: "list", Short: "List the groups, oldest first", Args: cli.Args(),
		RunE: a.action(func(ctx context.Context, c *client.Client, _ []string) error { return a.listGroups(ctx, c, all) }),
	})
	a.withAllNamespaces(list).Flags().BoolVar(&all, "all", false, "include groups that were removed")
	logs := &cobra.Command{
		Use: "logs NAME", Short: "Print the output of a group's actors", Args: cli.Args("NAME"),
		RunE: a.onGroup(func(ctx context.Context, g *client.Group) error { return a.printLogs(ctx, g, follow) }),
	}
	logs.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the group is removed")
	group.AddCommand(a.createCommand(), a.growCommand(), a.shrinkCommand(), list, logs,
		a.withJSON(&cobra.Command{
			Use: "show NAME", Short: "Show where a group's bundles are, or why it waits", Args: cli.Args("NAME"),
			RunE: a.onGroup(a.showGroup),
		}),
		&cobra.Command{
			Use: "remove NAME", Short: "Release a group, and stop its workers", Args: cli.Args("NAME"),
			RunE: a.onGroup(func(ctx context.Context, g *client.Group) error { return g.Release(ctx) }),
		},
	)
	return group
}

// onGroup makes the RunE of a command whose argument is a group's name or id.
func (a *app) onGroup(run func(context.Context, *client.Group) error) func(*cobra.Command, []string) error {
	return a.action(func(ctx context.Context, c *client.Client, args []string) error {
		group, err := c.Group(ctx, args[0])
		if err != nil {
			return err
		}
		return run(ctx, group)
	})
}

func (a *app) showGroup(ctx context.Context, g *client.Group) error {
	info, err := g.Info(ctx)
	if err != nil {
		return err
	}
	return a.printGroup(info)
}

func (a *app) createCommand() *cobra.Command {
	var file string
	var wait cli.Duration
	command := a.withJSON(&cobra.Command{
		Use: "create -f FILE", Short: "Reserve a group, which outlives the command", Args: cli.Args(),
		Long: "Reserve a group, which lasts until it is removed. One that is not placed stays queued, and the exit code is 3.\n" + requestHelp,
		RunE: func(command *cobra.Command, _ []string) error {
			request, err := a.readRequest(file)
			if err != nil {
				return err
			}
			ctx := command.Context()
			return a.connect(ctx, func(c *client.Client) error {
				group, err := c.Create(ctx, request, client.Detached())
				if err != nil {
					return err
				}
				name := cmp.Or(request.Name, group.ID())
				queued := fmt.Sprintf("it stays queued, until `muster group remove %s`", ledger.Argument(cmp.Or(request.Namespace, c.Namespace()), name))
				info, err := awaitPlace(ctx, group, time.Duration(wait))
				if errors.Is(err, client.ErrRemoved) {
					return err
				} else if err != nil {
					return fmt.Errorf("%w; group %q was created, and %s", err, name, queued)
				} else if err := a.printGroup(info); err != nil || info.State == client.GroupCreated {
					return err
				}
				return cli.Exit(cli.NotPlaced, fmt.Errorf("group %q is not placed: %s; %s", name, info.Reason, queued))
			})
		},
	})
	command.Flags().StringVarP(&file, "file", "f", "", "request `FILE`, in YAML or JSON; - reads standard input")
	command.Flags().Var(&wait, "wait", "how long to wait for room, such as 30s or 10m")
	return command
}

func (a *app) listGroups(ctx context.Context, c *client.Client, all bool) error {
	groups, err := c.Groups(ctx, client.GroupFilter{Removed: all, AllNamespaces: a.allNamespaces})
	if err != nil {
		return err
	}
	return a.print(groups, func(t *table) {
		a.listRow(t, "NAMESPACE", "NAME", "ID", "STATE", "STRATEGY", "BUNDLES", "NODES", "ENDS WITH", "AGE", "REASON")
		for _, g := range groups {
			nodes := map[string]bool{"": true}
			for _, bundle := range g.Bundles {
				nodes[bundle.Node] = true
			}
			a.listRow(t, g.Namespace, g.Name, g.ID, g.State, g.Strategy, len(g.Bundles), len(nodes)-1, endsWith(g), age(g.Created), reason(g.Reason, g.Infeasible))
		}
	})
}

func (a *app) printGroup(g client.GroupInfo) error {
	return a.print(g, func(t *table) {
		t.field("Name", g.Name)
		t.field("ID", g.ID)
		t.field("Namespace", when(g.Namespace != client.DefaultNamespace, g.Namespace))
		t.field("State", string(g.State)+when(g.ID == "", " (a plan; nothing is reserved)"))
		t.field("Strategy", g.Strategy)
		t.standing(g.Priority, g.Preemptible, g.Preempted)
		t.field("Ends with", endsWith(g))
		t.field("Reason", reason(g.Reason, g.Infeasible))
		t.gap()
		nics := slices.ContainsFunc(g.Bundles, func(b client.BundleInfo) bool { return len(b.NICs) > 0 })
		t.row(slices.Concat([]any{"BUNDLE", "NODE", "GPUS"}, cell(nics, "NICS"), []any{"RESOURCES"})...)
		for _, b := range g.Bundles {
			place := []any{b.Index, b.Node + when(b.Leaving != "", " (leaving)"), b.Accelerator + " " + devices(b.GPUs, b.Simulated)}
			t.row(slices.Concat(place, cell(nics, strings.Join(b.NICs, ",")), []any{b.Resources})...)
		}
		t.roles(g)
	})
}

// standing adds what decides a group's or job's turn, where that is not the default, and whom it has given way to.
func (t *table) standing(priority int, preemptible bool, last *client.Preemption) {
	t.field("Priority", when(priority != 0 || preemptible, strconv.Itoa(priority)+when(preemptible, ", preemptible")))
	if last != nil {
		t.field("Preempted", fmt.Sprintf("by %s, %s ago", last.By, age(last.Time))+when(last.Count > 1, fmt.Sprintf(" (%d times in all)", last.Count)))
	}
}

func endsWith(g client.GroupInfo) string {
	switch {
	case g.ID == "" || g.Detached:
		return ""
	case g.Job != "":
		return "job " + g.Job
	default:
		return "its client"
	}
}

func reason(text string, infeasible bool) string { return when(infeasible, "infeasible: ") + text }

func hasPlace(g client.GroupInfo) bool {
	return !slices.ContainsFunc(g.Bundles, func(b client.BundleInfo) bool { return b.Node == "" })
}
