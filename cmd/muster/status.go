package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/cmd/internal/progress"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/wording"
)

const statusHelp = `Show the whole cluster on one screen: heads, nodes, GPUs, jobs, what waits and why, and what is wrong.

It covers every namespace. It exits with 0 whatever it finds, and with 1 if no head leads.`

const (
	// screenLines leaves room for the prompt on a screen of 24.
	screenLines = 23
	// screenColumns is the width where there is no terminal to ask, and narrowest the least that is used.
	screenColumns, narrowest = 100, 40
	// itemLines is the most that one wait or problem may take.
	itemLines = 3
)

func (a *app) statusCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use: "status", Short: "Show the cluster on one screen", Long: statusHelp, Args: cli.Args(),
		RunE: a.action(func(ctx context.Context, c *client.Client, _ []string) error {
			status, err := c.Status(ctx)
			if err != nil {
				return err
			} else if a.json {
				return a.print(status, nil)
			}
			columns := max(narrowest, cmp.Or(progress.Width(a.root.OutOrStdout()), screenColumns))
			_, err = io.WriteString(a.out(), strings.Join(statusScreen(status, columns), "\n")+"\n")
			return err
		}),
	})
}

// statusScreen returns at most screenLines lines, of at most so many columns.
func statusScreen(s client.Status, columns int) (lines []string) {
	jobs, groups := s.Jobs, s.Groups
	for _, field := range [][2]string{
		{"Heads", headsLine(s.Heads)},
		{"Nodes", cmp.Or(counts(count{s.Nodes.Alive, "alive"}, count{s.Nodes.Draining, "draining"}, count{s.Nodes.Dead, "dead"}), "none; the head's log says how to join one")},
		{"GPUs", gpusLine(s.GPUs)},
		{"Jobs", cmp.Or(counts(
			count{jobs.Running, "running" + when(jobs.Degraded > 0, fmt.Sprintf(" (%d degraded)", jobs.Degraded))}, count{jobs.Pending, "pending"}, count{jobs.Stopping, "stopping"},
			count{jobs.Succeeded, "succeeded"}, count{jobs.Failed, "failed"}, count{jobs.Stopped, "stopped"}), "none")},
		{"Groups", cmp.Or(counts(count{groups.Created, "created"}, count{groups.Pending, "pending"}, count{groups.Rescheduling, "rescheduling"}), "none")},
	} {
		lines = append(lines, fold(fmt.Sprintf("%-8s", field[0]+":"), field[1], columns, 2)...)
	}

	waiting := section{title: "Waiting", total: s.WaitingCount, more: "muster demand"}
	for _, w := range s.Waiting {
		waiting.items = append(waiting.items, fmt.Sprintf("%s %s (%s): %s", w.Subject, ledger.Argument(w.Namespace, w.Name), age(w.Created), reason(w.Reason, w.Infeasible)))
	}
	problems := section{title: "Problems", total: s.ProblemCount, more: "muster events -A"}
	for _, p := range s.Problems {
		problems.items = append(problems.items, p.Message)
	}
	// Each may have half of the room, and what the other leaves.
	room := screenLines - len(lines)
	below := problems.draw(columns, room-len(waiting.draw(columns, room/2)))
	if s.WaitingCount+s.ProblemCount == 0 {
		below = []string{"", "Nothing waits, and nothing is wrong."}
	}
	return slices.Concat(lines, waiting.draw(columns, room-len(below)), below)
}

type count struct {
	n    int
	what string
}

// counts leaves out those that are 0.
func counts(all ...count) string {
	var texts []string
	for _, c := range all {
		if c.n > 0 {
			texts = append(texts, strconv.Itoa(c.n)+" "+c.what)
		}
	}
	return strings.Join(texts, ", ")
}

func headsLine(heads []client.HeadInfo) string {
	var leader string
	states := map[client.HeadState]int{}
	for _, head := range heads {
		if states[head.State]++; head.State == client.HeadLeader {
			leader = head.Address + " leads"
		}
	}
	others := counts(count{states[client.HeadFollower], "following"}, count{states[client.HeadJoining], "joining"}, count{states[client.HeadDown], "down"})
	return leader + when(leader != "" && others != "", "; ") + others
}

func gpusLine(gpus client.GPUCounts) string {
	if gpus.Total == 0 {
		return "none"
	}
	number := func(amount float64) string { return strconv.FormatFloat(amount, 'f', -1, 64) }
	line := fmt.Sprintf("%s used, %s free", number(gpus.Used), number(gpus.Free)) + when(gpus.Draining > 0, ", "+number(gpus.Draining)+" draining") +
		when(gpus.OutOfService > 0, fmt.Sprintf(", %d out of service", gpus.OutOfService)) + fmt.Sprintf(", of %d", gpus.Total)
	if gpus.Simulated == gpus.Total {
		return line + " (simulated)"
	}
	return line + when(gpus.Simulated > 0, fmt.Sprintf(" (%d simulated)", gpus.Simulated))
}

// A section lists the first of total items. The command more shows the others.
type section struct {
	title, more string
	items       []string
	total       int
}

// draw returns as many whole items as there is room for, under a blank line and the title.
func (s section) draw(columns, room int) []string {
	if s.total == 0 {
		return nil
	}
	lines, shown := []string{"", s.title + ":"}, 0
	for _, item := range s.items {
		next := fold("- ", item, columns, itemLines)
		if len(lines)+len(next)+min(1, s.total-shown-1) > room {
			break
		}
		lines, shown = append(lines, next...), shown+1
	}
	if shown < s.total {
		lines = append(lines, progress.Cut(fmt.Sprintf("  and %d more; see `%s`", s.total-shown, s.more), columns))
	}
	return lines
}

// fold breaks text between words into at most so many lines, which hang from a label.
func fold(label, text string, columns, most int) (lines []string) {
	line, indent := label, strings.Repeat(" ", len(label))
	for i, word := range strings.Fields(wording.Printable(text)) {
		if longer := line + when(i > 0, " ") + word; i == 0 || len(lines) == most-1 || progress.Cut(longer, columns) == longer {
			line = longer
		} else {
			lines, line = append(lines, progress.Cut(line, columns)), indent+word
		}
	}
	return append(lines, progress.Cut(line, columns))
}
