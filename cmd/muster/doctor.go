package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/internal/attach"
	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/diagnose"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/wording"
)

const doctorHelp = `Check GPUs, drivers, NCCL, RDMA, limits and ports, and say what to do about each finding.

Alone, it checks this machine as this shell sees it, and needs no cluster or token. If --address
or MUSTER_ADDRESS is set, it also tries those heads' ports.

With --all or names, it checks nodes as their workers see them, whether they agree, and whether
heads and nodes reach each other. It reserves nothing, and takes no GPU memory.

It exits with 1 if a finding is FAIL.`

func (a *app) doctorCommand() *cobra.Command {
	var all bool
	doctor := diagnose.Doctor{Timeout: 30 * time.Second}
	command := a.withJSON(&cobra.Command{
		Use: "doctor [NODE]...", Short: "Check this machine, or the nodes, and say what to mend", Long: doctorHelp,
		RunE: func(command *cobra.Command, names []string) error {
			if err := checkTimeout(doctor.Timeout); err != nil {
				return err
			} else if all && len(names) > 0 {
				return cli.BadInputf("give --all or the names of nodes, not both")
			} else if all || len(names) > 0 {
				return a.connect(command.Context(), func(c *client.Client) error { return a.checkCluster(command.Context(), c, doctor, names) })
			}
			return a.checkHere(command.Context(), doctor)
		},
	})
	command.Flags().BoolVar(&all, "all", false, "check every head and node")
	command.Flags().Var((*cli.Duration)(&doctor.Timeout), "timeout", "`DURATION` after which one check, such as starting CUDA, counts as hung")
	return command
}

func checkTimeout(timeout time.Duration) error {
	if timeout <= 0 {
		return cli.BadInputf("--timeout is %v; give a time such as 30s", timeout)
	}
	return nil
}

func (a *app) checkHere(ctx context.Context, doctor diagnose.Doctor) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	var heads []string
	if address := cmp.Or(a.address, os.Getenv("MUSTER_ADDRESS")); address != "" {
		if heads, err = mux.ParseAddresses(address); err != nil {
			return cli.BadInputf("the address of the cluster: %w", err)
		}
		if doctor.Dialer, err = a.memberDialer(ctx); err != nil && !errors.Is(err, auth.ErrNoToken) {
			return err
		}
	}
	task := a.display().Start("checking this machine")
	found := doctor.Here(ctx, program, heads)
	task.Done()
	return a.conclude(ctx, found, found, func(t *table) {
		drawFindings(t, found, "this machine")
		t.gap()
		t.row("That was this machine, with this shell's limits. `muster doctor --all` checks the nodes of a cluster.")
	})
}

func (a *app) checkCluster(ctx context.Context, c *client.Client, doctor diagnose.Doctor, names []string) error {
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return err
	}
	chosen, err := chooseNodes(nodes, names)
	if err != nil {
		return err
	}
	heads, err := c.Heads(ctx)
	if err != nil {
		return err
	}
	if doctor.Dialer, err = a.memberDialer(ctx); err != nil {
		return err
	}
	var finish func()
	doctor.Progress, finish = a.tally("checking nodes")
	found := doctor.Cluster(ctx, heads, chosen, nodes)
	finish()
	return a.conclude(ctx, found, found, func(t *table) { drawFindings(t, found, "") })
}

// memberDialer reaches heads and nodes directly, with the token that a client would use. After an error it has no keys.
func (a *app) memberDialer(ctx context.Context) (dialer mux.Dialer, err error) {
	setting := attach.From(ctx)
	dialer.Network = setting.Network
	token := setting.Token
	if token == "" && setting.Socket != "" && cmp.Or(a.tokenFile, os.Getenv("MUSTER_TOKEN")) == "" {
		identity, err := setting.Identity(ctx)
		if err != nil {
			return dialer, err
		}
		token = identity.Token
	} else if token == "" {
		if token, err = auth.FindToken(a.tokenFile); err != nil {
			return dialer, err
		}
	}
	dialer.Keys, err = auth.NewKeys([]byte(token))
	return dialer, err
}

// chooseNodes returns those that are named, or all if none is.
func chooseNodes(nodes []client.NodeInfo, names []string) ([]client.NodeInfo, error) {
	var known []string
	for _, node := range nodes {
		known = append(known, node.Name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("node %q %w; the nodes are: %s", name, client.ErrNotFound, cmp.Or(diagnose.Some(known), "none"))
		}
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(node client.NodeInfo) bool { return len(names) > 0 && !slices.Contains(names, node.Name) }), nil
}

// conclude prints an outcome, and fails if a finding does. What was found after an interrupt is that interrupt's doing.
func (a *app) conclude(ctx context.Context, outcome any, found []diagnose.Finding, draw func(*table)) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := a.print(outcome, draw); err != nil {
		return err
	}
	var failed []string
	for _, f := range found {
		if f.Level == diagnose.Fail && !slices.Contains(failed, f.Check) {
			failed = append(failed, f.Check)
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("%s failed: %s", wording.Count(len(failed), "check"), strings.Join(failed, ", "))
	}
	return nil
}

// drawFindings shows only the first few of each level and check. Those of no node are said to be of nowhere.
func drawFindings(t *table, found []diagnose.Finding, nowhere string) {
	const most = 8
	placed := slices.ContainsFunc(found, func(f diagnose.Finding) bool { return len(f.Nodes) > 0 })
	line := func(level diagnose.Level, check, where, text string) {
		// Cells that are left empty would show as dashes.
		fmt.Fprintf(t, "%s\t%s\t%s", level, check, when(placed, where+"\t"))
		t.row(text)
	}
	for len(found) > 0 {
		first := found[0]
		alike := slices.IndexFunc(append(found, diagnose.Finding{}), func(f diagnose.Finding) bool { return f.Level != first.Level || f.Check != first.Check })
		for _, f := range found[:min(alike, most)] {
			if line(f.Level, f.Check, cmp.Or(where(f.Nodes), nowhere, "-"), f.Seen); f.Advice != "" {
				line("", "", "", "-> "+f.Advice)
			}
		}
		if alike > most {
			line(first.Level, first.Check, "", fmt.Sprintf("and %d more like these, which --json lists", alike-most))
		}
		found = found[alike:]
	}
}

// where names nodes and heads briefly. A head is named only if the finding is its alone.
func where(members []string) string {
	nodes := slices.DeleteFunc(slices.Clone(members), func(name string) bool { return strings.HasPrefix(name, "head ") })
	switch heads := len(members) - len(nodes); {
	case heads == 0 || len(members) == 1:
		return diagnose.Some(members)
	case len(nodes) == 0:
		return wording.Count(heads, "head")
	default:
		return diagnose.Some(nodes) + "; " + wording.Count(heads, "head")
	}
}

// tally shows how many of some things are done, until finish is called.
func (a *app) tally(text string) (show func(done, total int), finish func()) {
	task := a.display().Start(text)
	return func(done, total int) { task.Say(fmt.Sprintf("%s: %d of %d", text, done, total)) }, task.Done
}
