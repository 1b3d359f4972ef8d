package main

import (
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
)

const growHelp = `Add the bundles of a request file to a group, after its last index.

They are placed together or not at all, under the group's strategy, while the group runs on.
If they are not placed they stay queued, and the exit code is 3; 'muster group shrink' withdraws them.`

func (a *app) growCommand() *cobra.Command {
	var file string
	var wait cli.Duration
	command := a.withJSON(&cobra.Command{
		Use: "grow NAME -f FILE", Short: "Add bundles to a group", Long: growHelp, Args: cli.Args("NAME"),
		RunE: func(command *cobra.Command, args []string) error {
			more, err := a.readRequest(file)
			if err != nil {
				return err
			}
			a.namespace, more.Namespace = more.Namespace, "" // It says where to look for the name, and an id may be of another.
			return a.onGroup(func(ctx context.Context, group *client.Group) error {
				added, err := group.Grow(ctx, more)
				if err != nil {
					return err
				}
				queued := fmt.Sprintf("they stay queued, until `muster group shrink %s %s`", group.ID(), span(added))
				info, err := awaitPlace(ctx, group, time.Duration(wait))
				if errors.Is(err, client.ErrRemoved) {
					return err
				} else if err != nil {
					return fmt.Errorf("%w; the bundles were asked for, and %s", err, queued)
				} else if err := a.printGroup(info); err != nil || info.State != client.GroupPending && !info.Growing {
					return err
				}
				return cli.Exit(cli.NotPlaced, fmt.Errorf("the new bundles are not placed: %s; %s", info.Reason, queued))
			})(command, args)
		},
	})
	command.Flags().StringVarP(&file, "file", "f", "", "request `FILE` with the bundles to add; - reads standard input")
	command.Flags().Var(&wait, "wait", "how long to wait for room, such as 30s or 10m")
	return command
}

// span writes consecutive indices as shrink reads them.
func span(indices []int) string {
	return strconv.Itoa(indices[0]) + when(len(indices) > 1, "-"+strconv.Itoa(indices[len(indices)-1]))
}

func (a *app) shrinkCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use: "shrink NAME BUNDLE...", Short: "Remove bundles from a group, and stop the actors in them", Args: nameAndSome("BUNDLE"),
		Long:    "Remove bundles, each given as an index or a range, and wait until the actors in them have stopped.\nThe others keep their indices.",
		Example: "  muster group shrink trainer 1 4-7",
		RunE: func(command *cobra.Command, args []string) error {
			indices, err := parseIndices(args[1:])
			if err != nil {
				return err
			}
			return a.onGroup(func(ctx context.Context, group *client.Group) error {
				if err := group.Shrink(ctx, indices...); err != nil {
					return err
				}
				return a.showGroup(ctx, group)
			})(command, args)
		},
	})
}

func parseIndices(words []string) (indices []int, err error) {
	for _, word := range words {
		from, to, isRange := strings.Cut(word, "-")
		if !isRange {
			to = from
		}
		first, badFirst := strconv.ParseUint(from, 10, 16) // Which is the limit on bundles.
		last, badLast := strconv.ParseUint(to, 10, 16)
		if badFirst != nil || badLast != nil || last < first {
			return nil, cli.BadInputf("%q is not a bundle's index from 0 to 65535, or a range such as 4-7", word)
		}
		for index := first; index <= last; index++ {
			indices = append(indices, int(index))
		}
		slices.Sort(indices)
		indices = slices.Compact(indices)
	}
	return indices, nil
}

// nameAndSome accepts a name, and one or more arguments after it.
func nameAndSome(what string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		return cli.Args("NAME", what)(command, args[:min(2, len(args))])
	}
}

const scaleHelp = `Set how many instances a job's roles have. N counts instances, not workers: each has
the role's instance_size, which by default is all the workers that it was submitted with.

The last instances are added or removed, and the others run on. Removed ones get SIGTERM,
and the command waits for them. Added ones wait for room while the job runs on.`

func (a *app) scaleCommand() *cobra.Command {
	var wait cli.Duration
	command := a.withJSON(&cobra.Command{
		Use: "scale NAME ROLE=N...", Short: "Add or remove whole instances of a job's roles", Long: scaleHelp, Args: nameAndSome("ROLE=N"),
		Example: "  muster job scale grpo rollout=6",
		RunE: func(command *cobra.Command, args []string) error {
			counts, err := parseCounts(args[1:])
			if err != nil {
				return err
			}
			return a.action(func(ctx context.Context, c *client.Client, _ []string) error {
				return a.scale(ctx, c, args[0], counts, time.Duration(wait), command.Flags().Changed("wait"))
			})(command, args)
		},
	})
	command.Flags().Var(&wait, "wait", "wait so long for a place, and exit with 3 if there is none; the instances stay queued")
	return command
}

func parseCounts(words []string) (map[string]int, error) {
	counts := map[string]int{}
	for _, word := range words {
		at := strings.LastIndex(word, "=")
		count, err := strconv.Atoi(word[at+1:])
		if at < 1 || err != nil || count < 1 {
			return nil, cli.BadInputf("%q is not ROLE=N, with N the number of instances and at least 1", word)
		} else if counts[word[:at]] != 0 {
			return nil, cli.BadInputf("role %q is given twice", word[:at])
		}
		counts[word[:at]] = count
	}
	return counts, nil
}

// scale resizes a job. With mustPlace, it is an error that the added instances have no place after wait.
func (a *app) scale(ctx context.Context, c *client.Client, name string, counts map[string]int, wait time.Duration, mustPlace bool) error {
	job, err := c.Job(ctx, name)
	if err != nil {
		return err
	}
	if err := job.Scale(ctx, counts); err != nil {
		return err
	}
	info, err := awaitJobPlace(ctx, c, job, wait)
	if err != nil {
		return fmt.Errorf("%w; job %q was scaled all the same", err, job.Name())
	}
	if err := a.print(info, func(t *table) { t.sizes(info) }); err != nil || !info.Growing && info.State != client.JobPending {
		return err
	}
	queued := fmt.Errorf("job %q has instances that are not placed: %s; they stay queued, until it is scaled down", info.Name, info.Reason)
	if mustPlace {
		return cli.Exit(cli.NotPlaced, queued)
	}
	a.notice(queued.Error())
	return nil
}

// sizes lists how many instances and workers each role has.
func (t *table) sizes(job client.JobInfo) {
	t.row("ROLE", "INSTANCES", "WORKERS EACH", "WORKERS")
	for i, w := range job.Workers {
		if i+1 == len(job.Workers) || job.Workers[i+1].Role != w.Role {
			t.row(w.Role, w.Instance+1, w.Rank+1, (w.Instance+1)*(w.Rank+1))
		}
	}
}
