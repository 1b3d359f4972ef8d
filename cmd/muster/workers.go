package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/muster/muster/client"
)

const workersHelp = `List the workers of live jobs, and the actors in live groups, with their ranks, devices and restarts.

RESTARTS counts those that failures have cost. GEN, the generation, also goes up after a lost node,
a drain or a preemption. With --job or --group, one that has ended is listed too.`

func (a *app) workersCommand() *cobra.Command {
	var subject subjectFlags
	command := &cobra.Command{Use: "workers", Short: "List workers, with their ranks, devices and restarts", Long: workersHelp}
	command.RunE = a.action(func(ctx context.Context, c *client.Client, _ []string) error {
		workers, err := c.Workers(ctx, client.WorkerFilter{Job: subject.job, Group: subject.group, Node: subject.node, AllNamespaces: a.allNamespaces})
		if err != nil {
			return err
		}
		return a.print(workers, func(t *table) {
			a.listRow(t, "NAMESPACE", "OWNER", "ROLE", "INSTANCE", "RANK", "STATE", "NODE", "GPUS", "GEN", "RESTARTS", "NOTE")
			for _, w := range workers {
				owner := cmp.Or(when(w.Job != "", "job "+w.Job), "group "+w.Group)
				a.listRow(t, w.Namespace, owner, w.Role, w.Instance, w.Rank, w.State, w.Node, w.Accelerator+" "+devices(w.GPUs, w.Simulated), w.Generation, w.Restarts, workerNote(w.WorkerInfo))
			}
		})
	})
	subject.addTo(command)
	return a.withJSON(a.withAllNamespaces(command))
}

// workerNote says what a worker waits for or how it exited, or else what last stopped it.
func workerNote(w client.WorkerInfo) string {
	switch {
	case w.Reason != "":
		return w.Reason
	case w.LastFailure != nil:
		return "last failure: " + w.LastFailure.Cause
	case w.LastEviction != "":
		return "last stopped: " + w.LastEviction
	default:
		return when(w.State == client.WorkerWaiting && w.Node == "", "waits for a place")
	}
}
