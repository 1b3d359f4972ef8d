package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/internal/cli"
)

const eventsHelp = `Tell what has happened to groups, jobs, nodes and heads, oldest first.

The heads keep the latest events. A line of the kind "gap" stands where some are forgotten.
With --follow the command goes on until it is interrupted, and a change of leader
neither hides nor repeats an event. With --json each event is one line of JSON.`

func (a *app) eventsCommand() *cobra.Command {
	var subject subjectFlags
	var since sinceFlag
	var last int
	var follow bool
	command := &cobra.Command{
		Use: "events", Short: "Tell what has happened to groups, jobs and nodes", Long: eventsHelp,
		Example: "  muster events --job grpo\n  muster events --follow --last 10",
	}
	command.RunE = func(command *cobra.Command, _ []string) error {
		if command.Flags().Changed("last") && last < 1 {
			return cli.BadInputf("--last is %d; give at least 1, or use --since 0 for only new events", last)
		}
		filter := client.EventFilter{Job: subject.job, Group: subject.group, Node: subject.node, AllNamespaces: a.allNamespaces, Since: since.Time, Last: last}
		return a.connect(command.Context(), func(c *client.Client) error { return a.printEvents(command.Context(), c, filter, follow) })
	}
	subject.addTo(command)
	set := command.Flags()
	set.BoolVarP(&follow, "follow", "f", false, "go on printing events as they happen")
	set.Var(&since, "since", "only those of the last 10m or 2h, or since a time such as \"2026-03-01 14:30:00\"")
	set.IntVar(&last, "last", 0, "only the latest `N` of those that have already happened")
	return a.withJSON(a.withAllNamespaces(command))
}

func (a *app) printEvents(ctx context.Context, c *client.Client, filter client.EventFilter, follow bool) error {
	events := c.Events
	if follow {
		events = c.FollowEvents
	}
	encoder := json.NewEncoder(a.out())
	encoder.SetEscapeHTML(false)
	for e, err := range events(ctx, filter) {
		if err == nil && a.json {
			err = encoder.Encode(e)
		} else if err == nil {
			_, err = fmt.Fprintf(a.out(), "%s  %-7s  %-13s  %s\n", e.Time.Local().Format(time.DateTime), e.Severity, e.Kind, e.Message)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sinceFlag is a moment, or how long ago it was.
type sinceFlag struct{ time.Time }

func (s *sinceFlag) Type() string { return "WHEN" }

func (s *sinceFlag) String() string { return when(!s.IsZero(), s.Format(time.RFC3339)) }

func (s *sinceFlag) Set(text string) error {
	if ago := new(cli.Duration); ago.Set(text) == nil {
		s.Time = time.Now().Add(-time.Duration(*ago))
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			s.Time = at
			return nil
		}
	}
	return errors.New(`write how long ago, such as 10m or 48h, or a time such as "2026-03-01 14:30:00"`)
}
