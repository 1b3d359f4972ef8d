package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/internal/cli"
)

// completionPatience is how long a shell may stall on a cluster that does not answer.
var completionPatience = time.Second

// A lister returns the names of the things of one kind.
type lister func(context.Context, *client.Client) ([]string, error)

var listers = map[string]lister{
	"group": namesOf(unfiltered((*client.Client).Groups), func(g client.GroupInfo) string { return g.Name }),
	"job":   namesOf(unfiltered((*client.Client).Jobs), func(j client.JobInfo) string { return j.Name }),
	"node":  namesOf((*client.Client).Nodes, func(n client.NodeInfo) string { return n.Name }),
}

func unfiltered[F, T any](list func(*client.Client, context.Context, F) ([]T, error)) func(*client.Client, context.Context) ([]T, error) {
	return func(c *client.Client, ctx context.Context) ([]T, error) { return list(c, ctx, *new(F)) }
}

func namesOf[T any](list func(*client.Client, context.Context) ([]T, error), name func(T) string) lister {
	return func(ctx context.Context, c *client.Client) (names []string, err error) {
		all, err := list(c, ctx)
		for _, one := range all {
			names = append(names, name(one))
		}
		return names, err
	}
}

// addCompletion goes by the help: NAME under `muster group`, the argument GROUP and the flag --group all name a group.
func (a *app) addCompletion(command *cobra.Command) {
	for _, child := range command.Commands() {
		a.addCompletion(child)
	}
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if placeholder, _ := pflag.UnquoteUsage(flag); listers[flag.Name] != nil {
			_ = command.RegisterFlagCompletionFunc(flag.Name, a.complete(listers[flag.Name])) // It fails only if the flag has its own.
		} else if placeholder != "FILE" && placeholder != "DIR" {
			_ = command.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(choices[flag.Name], cobra.ShellCompDirectiveNoFileComp))
		}
	})
	if command.HasSubCommands() || command.ValidArgsFunction != nil {
		return
	}
	_, usage, _ := strings.Cut(command.Use, " ")
	first, _, _ := strings.Cut(usage, " ")
	kind := strings.ToLower(strings.Trim(first, "[]."))
	if kind == "name" {
		kind = command.Parent().Name()
	}
	if list := listers[kind]; list != nil {
		command.ValidArgsFunction = func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 && !strings.Contains(first, "...") {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return a.complete(list)(command, args, typed)
		}
	} else if kind != "file" && !strings.Contains(usage, "COMMAND") {
		command.ValidArgsFunction = cobra.NoFileCompletions
	}
}

var choices = map[string][]string{
	"strategy":        {"PACK", "SPREAD", "STRICT_PACK", "STRICT_SPREAD"},
	"visible-devices": {"instance", "own", "unchanged"},
}

// complete offers nothing, and says nothing, if there is no cluster.
func (a *app) complete(list lister) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), completionPatience)
		defer cancel()
		var names []string
		if cli.Configure(command) == nil {
			_ = a.connect(ctx, func(c *client.Client) (err error) {
				names, err = list(ctx, c)
				return err
			})
		}
		names = slices.DeleteFunc(names, func(name string) bool { return name == "" || !strings.HasPrefix(name, typed) })
		slices.Sort(names)
		return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
	}
}
