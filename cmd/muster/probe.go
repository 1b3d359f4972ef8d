package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/internal/diagnose"
	"github.com/muster/muster/internal/wording"
	"github.com/muster/muster/placement"
)

const probeHelp = `Measure latency and bandwidth between nodes, and point out the slow link.

It reads through endpoints like a worker's, one pair at a time, and checks the bytes. Without
names it takes every live node. It reserves nothing, so it shares the network with running jobs.

It exits with 1 if a node or a pair could not be measured. A slow link is a warning.`

const (
	leastProbe, mostProbe = 1 << 10, 4 << 30
	// widestMatrix is the most nodes that are drawn as one, and slowestShown how many pairs stand in for it.
	widestMatrix, slowestShown = 8, 16
)

func (a *app) probeCommand() *cobra.Command {
	probe := diagnose.Probe{Timeout: 30 * time.Second}
	var size string
	var gpu int
	command := a.withJSON(&cobra.Command{
		Use: "probe [NODE]...", Short: "Measure the links between nodes, and find the slow one", Long: probeHelp,
		RunE: func(command *cobra.Command, names []string) error {
			if command.Flags().Changed("gpu") {
				probe.GPU = &gpu
			}
			switch bytes, err := placement.ParseMemory(size); {
			case err != nil:
				return cli.BadInputf("--size: %w", err)
			case bytes < leastProbe || bytes > mostProbe:
				return cli.BadInputf("--size is %s; give from 1Ki to 4Gi", size)
			case !slices.Contains([]string{"", "shm", "rdma", "tcp"}, probe.Backend):
				return cli.BadInputf("--backend is %q; give shm, rdma or tcp", probe.Backend)
			case probe.Pairs < 2:
				return cli.BadInputf("--pairs is %d; give 2 or more", probe.Pairs)
			case gpu < 0:
				return cli.BadInputf("--gpu is %d; give an index from 0", gpu)
			default:
				probe.Size = int64(bytes)
			}
			if err := checkTimeout(probe.Timeout); err != nil {
				return err
			}
			return a.connect(command.Context(), func(c *client.Client) error { return a.probe(command.Context(), c, probe, names) })
		},
	})
	flags := command.Flags()
	flags.StringVar(&size, "size", "64Mi", "`SIZE` of the largest read; each node takes twice as much memory")
	flags.StringVar(&probe.Backend, "backend", "", "`NAME` of the only back end to use: shm, rdma or tcp (default: what workers would get)")
	flags.IntVar(&gpu, "gpu", 0, "`INDEX` of a GPU on each node whose memory to use, whoever has reserved it (default: host memory)")
	flags.IntVar(&probe.Pairs, "pairs", 240, "measure at most `N` pairs; of a larger cluster, a sample")
	flags.Var((*cli.Duration)(&probe.Timeout), "timeout", "`DURATION` after which a node that is opening its endpoint, or measuring one pair, counts as hung")
	return command
}

func (a *app) probe(ctx context.Context, c *client.Client, probe diagnose.Probe, names []string) error {
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return err
	}
	if nodes, err = chooseNodes(nodes, names); err != nil {
		return err
	}
	nodes = slices.DeleteFunc(nodes, func(node client.NodeInfo) bool { return len(names) == 0 && node.State == client.NodeDead })
	if len(nodes) < 2 && len(names) > 0 {
		return cli.BadInputf("a probe is between nodes: name two or more, or none for all")
	} else if len(nodes) < 2 {
		return fmt.Errorf("a probe is between nodes, and the cluster has %s; join another", wording.Count(len(nodes), "live node"))
	}
	if probe.Dialer, err = a.memberDialer(ctx); err != nil {
		return err
	}
	var finish func()
	probe.Progress, finish = a.tally("measuring pairs")
	matrix := probe.Run(ctx, nodes)
	finish()
	return a.conclude(ctx, matrix, matrix.Findings, func(t *table) {
		if len(matrix.Nodes) > widestMatrix {
			drawSlowest(t, matrix.Pairs)
			t.gap()
		} else if len(matrix.Pairs) > 0 {
			drawMatrix(t, matrix)
			t.gap()
		}
		drawFindings(t, matrix.Findings, "")
	})
}

func drawMatrix(t *table, matrix diagnose.Matrix) {
	header := []any{`FROM \ TO`}
	for _, node := range matrix.Nodes {
		header = append(header, node)
	}
	t.row(header...)
	for _, from := range matrix.Nodes {
		row := []any{from}
		for _, to := range matrix.Nodes {
			text := "-"
			if i := slices.IndexFunc(matrix.Pairs, func(p diagnose.Pair) bool { return p.From == from && p.To == to }); i >= 0 {
				text = outcome(matrix.Pairs[i])
			}
			row = append(row, text)
		}
		t.row(row...)
	}
}

func drawSlowest(t *table, pairs []diagnose.Pair) {
	t.row("FROM", "TO", fmt.Sprintf("THE SLOWEST OF %d PAIRS", len(pairs)))
	pairs = slices.SortedStableFunc(slices.Values(pairs), func(a, b diagnose.Pair) int { return cmp.Compare(a.Bandwidth, b.Bandwidth) })
	for _, pair := range pairs[:min(len(pairs), slowestShown)] {
		t.row(pair.From, pair.To, outcome(pair))
	}
}

func outcome(p diagnose.Pair) string {
	if p.Error != "" {
		return "FAILED"
	}
	return fmt.Sprintf("%s %s %s%s", p.Backend, diagnose.Rate(p.Bandwidth), diagnose.Delay(p.Latency), when(p.Slow, " SLOW"))
}
