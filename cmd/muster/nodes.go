package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/placement"
)

func (a *app) nodesCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use: "nodes", Short: "List the nodes, and what is free on each", Args: cli.Args(),
		RunE: a.action(func(ctx context.Context, c *client.Client, _ []string) error {
			nodes, err := c.Nodes(ctx)
			if err != nil {
				return err
			}
			return a.print(nodes, func(t *table) {
				t.row("NAME", "STATE", "ADDRESS", "FREE GPU", "FREE CPU", "FREE MEMORY", "GPU MODEL", "FREE OTHER", "RANK", "WIRING", "LABELS", "VERSION", "NOTE")
				for _, node := range nodes {
					drawNode(t, node)
				}
			})
		}),
	})
}

func drawNode(t *table, node client.NodeInfo) {
	number := func(amount float64) string { return strconv.FormatFloat(amount, 'f', -1, 64) }
	free := map[string]string{}
	for name, amount := range node.Resources {
		free[name] = number(node.Available[name]) + "/" + number(amount)
	}
	if total, has := node.Resources[placement.Memory]; has {
		free[placement.Memory] = fmt.Sprintf("%.1f/%.1f GiB", node.Available[placement.Memory]/(1<<30), total/(1<<30))
	}
	take := func(name string) string {
		defer delete(free, name)
		return free[name]
	}
	var models []string
	for _, gpu := range node.GPUs {
		if gpu.Model != "" && !slices.Contains(models, gpu.Model) {
			models = append(models, gpu.Model)
		}
	}
	labels := maps.Clone(node.Labels)
	delete(labels, placement.NodeLabel) // It repeats the name.
	gpus, cpus, memory := take(placement.GPU), take(placement.CPU), take(placement.Memory)
	t.row(node.Name, node.State, node.Address, gpus, cpus, memory, strings.Join(models, ", "), pairs(free), optional(node.NodeRank), sketch(node.Wiring), pairs(labels), node.Version, nodeNotes(node))
}

// sketch sums up a wiring by the kinds of path between its GPUs, as in "NV12/NODE/SYS, 2 NICs".
func sketch(wiring placement.Wiring) string {
	var paths, parts []string
	for i, row := range wiring.Matrix {
		for _, word := range strings.Fields(row)[:i] {
			if !slices.Contains(paths, word) {
				paths = append(paths, word)
			}
		}
	}
	if len(paths) > 0 {
		parts = append(parts, strings.Join(paths, "/"))
	}
	if nics := len(wiring.NICs); nics > 0 {
		parts = append(parts, fmt.Sprintf("%d NIC%s", nics, when(nics > 1, "s")))
	}
	return strings.Join(parts, ", ")
}

func nodeNotes(node client.NodeInfo) string {
	var notes []string
	switch {
	case node.State == client.NodeDead:
		notes = append(notes, node.Cause+when(node.Drain != nil, "; drained"))
	case node.Drain != nil && node.Drain.Deadline.After(time.Now()):
		notes = append(notes, "what is left moves at "+node.Drain.Deadline.Format(time.RFC3339))
	}
	for _, gpu := range node.GPUs {
		if gpu.Fault != "" {
			notes = append(notes, fmt.Sprintf("GPU %d: %s", gpu.Index, gpu.Fault))
		}
	}
	return strings.Join(notes, "; ")
}
