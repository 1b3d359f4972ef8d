package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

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
				t.row("NAME", "STATE", "ADDRESS", "FREE GPU", "FREE CPU", "FREE MEMORY", "GPU MODEL", "FREE OTHER", "LABELS", "NOTE")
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
		if !slices.Contains(models, gpu.Model) {
			models = append(models, gpu.Model)
		}
	}
	gpus, cpus, memory := take(placement.GPU), take(placement.CPU), take(placement.Memory)
	t.row(node.Name, node.State, node.Address, gpus, cpus, memory, strings.Join(models, ", "), pairs(free), pairs(node.Labels), node.Cause)
}
